# What runs, and its rights. It holds no data, so all of it can be deleted and applied again.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
labels:
  - pairs:
      app.kubernetes.io/part-of: pykatib
    includeTemplates: true
resources:
  - controller.yaml
  - controller-rbac.yaml
  - suggestion.yaml
  - db-manager.yaml
  - db-manager-rbac.yaml
  - ui.yaml
  - ui-rbac.yaml
  - user-roles.yaml
  - public-info.yaml
  - token-key-rbac.yaml
  - network-policies.yaml
configMapGenerator:
  - name: katib-config
    files: [katib-config.yaml]
    options:
      # Under Katib's name. The controller reads it when it starts, and follows edits to plugins.
      disableNameSuffixHash: true
patches:
  - path: hardening.yaml
    target:
      kind: Deployment
