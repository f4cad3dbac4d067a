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

images:
  - { name: workflow-engine, newName: registry.example.com/workflow-engine, newTag: 0.1.0 }

# A change to any of these files restarts the pods that use it.
configMapGenerator:
  - { name: settings, files: [wfe.toml] }
secretGenerator:
  - { name: passwords, envs: [secrets/passwords.env] }
  - { name: git, envs: [secrets/git.env] }
  - { name: models, envs: [secrets/models.env] }
