apiVersion: apps/v1
kind: Deployment
metadata:
  name: runs
spec:
  replicas: 2
  selector:
    matchLabels: { app: runs }
  template:
    metadata:
      labels: { app: runs }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: runs
          image: workflow-engine
          args: [celery, -A, workers.runs, worker, --hostname=runs@%h, -l, info]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: passwords, key: REDIS_PASSWORD }
            - { name: WFE_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0" }
            - { name: WFE_CONFIG, value: /etc/wfe/wfe.toml }
            - { name: WFE_HEALTH_FILE, value: /tmp/health }
            - { name: WFE_READY_FILE, value: /tmp/ready }
            - name: WFE_ARCHIVE_URL
              valueFrom:
                secretKeyRef: { name: archive, key: WFE_ARCHIVE_URL }
          envFrom:
            - secretRef: { name: archive }
            - secretRef: { name: workers }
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
