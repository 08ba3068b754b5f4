# The controller writes its image and the DB manager's address here. With them, a user's own
# `katib` starts the temporary pods that read a trial's files, curves and logs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: katib-info
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: katib-info
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [katib-info]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: katib-info
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: katib-info
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
