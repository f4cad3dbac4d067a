# The HTTP API, whose /metrics the autoscaler reads.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: api
          image: workflow-engine
          args: [wfe, serve, --host=0.0.0.0, --port=8377, --token-file=/run/api/API_TOKEN]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: passwords, key: REDIS_PASSWORD }
            - { name: WFE_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0" }
          envFrom:
            - secretRef: { name: archive }
          readinessProbe:
            httpGet: { path: /healthz, port: 8377 }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: token, mountPath: /run/api }
      volumes:
        - name: token
          secret: { secretName: api }
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: { app: api }
  ports:
    - port: 8377
