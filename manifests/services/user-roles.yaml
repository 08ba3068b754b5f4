# These extend Kubernetes' own view, edit and admin roles to pykatib's kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: katib-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kubeflow.org]
    # generated: resources: [experiments, trials, suggestions, $training_plurals]
    resources: [experiments, trials, suggestions, tfjobs, pytorchjobs, jaxjobs, xgboostjobs]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: katib-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  # Not their status, which only the controller writes.
  - apiGroups: [kubeflow.org]
    # generated: resources: [experiments, trials, suggestions, $training_plurals]
    resources: [experiments, trials, suggestions, tfjobs, pytorchjobs, jaxjobs, xgboostjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
