apiVersion: apps/v1
kind: Deployment
metadata:
  name: flower
spec:
  selector:
    matchLabels: { app: flower }
  template:
    metadata:
      labels: { app: flower }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # Flower would read the service's FLOWER_PORT as an option
      securityContext: { runAsNonRoot: true }
      containers:
        - name: flower
          image: workflow-engine
          args: [wfe, flower, --address=0.0.0.0, --port=5555]
          envFrom:
            - secretRef: { name: passwords }
          env:
            - { name: WFE_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0" }
            - { name: FLOWER_BASIC_AUTH, value: "admin:$(FLOWER_PASSWORD)" }
          readinessProbe:
            httpGet: { path: /healthcheck, port: 5555 }
          resources:
            requests: { cpu: 100m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: flower
spec:
  selector: { app: flower }
  ports:
    - port: 5555
