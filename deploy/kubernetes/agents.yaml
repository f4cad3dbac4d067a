apiVersion: apps/v1
kind: Deployment
metadata:
  name: agents
spec:
  selector:
    matchLabels: { app: agents }
  template:
    metadata:
      labels: { app: agents }
    spec:
      terminationGracePeriodSeconds: 3660 # longer than shutdown_grace_ms
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: agents
          image: workflow-engine
          args: [celery, -A, workers.agents, worker, --hostname=agents@%h, -l, info, -c, "32"]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: passwords, key: REDIS_PASSWORD }
            - { name: WFE_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0" }
            - { name: WFE_CONFIG, value: /etc/wfe/wfe.toml }
            - { name: WFE_HEALTH_FILE, value: /tmp/health }
            - { name: WFE_READY_FILE, value: /tmp/ready }
          envFrom:
            - secretRef: { name: workers }
            - secretRef: { name: agents }
          # Only readiness depends on Redis: a worker waits out an outage, and keeps its work.
          startupProbe:
            exec:
              command: [test, -e, /tmp/health]
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            exec:
              command: [sh, -c, find /tmp/health -mmin -2 | grep -q .]
            timeoutSeconds: 5
          readinessProbe:
            exec:
              command: [sh, -c, find /tmp/ready -mmin -1 | grep -q .]
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/wfe }
      volumes:
        - name: settings
          configMap: { name: settings }
