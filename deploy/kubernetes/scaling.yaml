# One agent worker for every 32 open calls. The Redis list's length would not do,
# since a run queues only as many calls as there are slots.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: agents
spec:
  scaleTargetRef: { name: agents }
  minReplicaCount: 1
  maxReplicaCount: 10
  triggers:
    - type: metrics-api
      metadata:
        url: http://api.wfe:8377/metrics
        format: prometheus
        valueLocation: wfe_open_calls{queue="wfe.agents.default"}
        targetValue: "32"
        authMode: bearer
      authenticationRef: { name: api }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: api
spec:
  secretTargetRef:
    - { parameter: token, name: api, key: API_TOKEN }
