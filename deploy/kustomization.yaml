# kubectl apply -k deploy. See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wfe

resources:
  - kubernetes/namespace.yaml
  - kubernetes/redis.yaml
  - kubernetes/runs.yaml
  - kubernetes/agents.yaml
  - kubernetes/flower.yaml
  - kubernetes/api.yaml
  - kubernetes/scaling.yaml # needs KEDA

images:
  - { name: workflow-engine, newName: registry.example.com/workflow-engine, newTag: 0.1.0 }

# Their names end in a hash, so that a change restarts the pods that use them.
configMapGenerator:
  - { name: settings, files: [wfe.toml] }
secretGenerator:
  - { name: passwords, envs: [secrets/passwords.env] }
  - { name: workers, envs: [secrets/workers.env] }
  - { name: archive, envs: [secrets/archive.env] }
  - { name: agents, envs: [secrets/agents.env] }
  # Kustomize would not know to rename this one in KEDA's objects.
  - { name: api, envs: [secrets/api.env], options: { disableNameSuffixHash: true } }
