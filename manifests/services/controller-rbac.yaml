apiVersion: v1
kind: ServiceAccount
metadata:
  name: katib-controller
---
# The sum of the ClusterRoles with this label. To allow another kind as a trial, add one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: katib-controller
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        katib.kubeflow.org/aggregate-to-controller: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: katib-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: katib-controller
subjects:
  - kind: ServiceAccount
    name: katib-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: katib-controller
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [katib-config]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [katib-info]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [katib-controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: katib-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: katib-controller
subjects:
  - kind: ServiceAccount
    name: katib-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: katib-controller-tuning
  labels:
    katib.kubeflow.org/aggregate-to-controller: "true"
rules:
  - apiGroups: [kubeflow.org]
    resources: [experiments]
    verbs: [get, list, watch]
  - apiGroups: [kubeflow.org]
    resources: [suggestions]
    verbs: [get, list, watch, create, update]
  # It deletes only a Trial that has not started, and that an edit has put outside the space.
  - apiGroups: [kubeflow.org]
    resources: [trials]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [kubeflow.org]
    resources: [experiments/status, suggestions/status, trials/status]
    verbs: [update]
  # Some clusters ask for this right before they accept an owner reference with blockOwnerDeletion.
  - apiGroups: [kubeflow.org]
    resources: [experiments/finalizers, suggestions/finalizers, trials/finalizers]
    verbs: [update]
  # The kinds in katib-config's trialResources. An update stops a pod or hands back a retained job.
  - apiGroups: [""]
    resources: [pods]
    verbs: &run-as-trial [get, list, watch, create, update, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: *run-as-trial
  - apiGroups: [kubeflow.org]
    # generated: resources: [$kubeflow_trial_plurals]
    resources: [tfjobs, pytorchjobs, jaxjobs, xgboostjobs, mpijobs]
    verbs: *run-as-trial
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: *run-as-trial
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  # Trial templates, and a warm start's imports.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # The controller's copies of a warm start's trials.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, create, delete]
  # Plugins, and the volume of an algorithm that has one.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create]
  # Used only for a persistentVolumeSpec in katib-config.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: katib-controller-training
  labels:
    katib.kubeflow.org/aggregate-to-controller: "true"
rules:
  - apiGroups: [kubeflow.org]
    # generated: resources: $training_subresources
    resources:
      - tfjobs/status
      - tfjobs/finalizers
      - pytorchjobs/status
      - pytorchjobs/finalizers
      - jaxjobs/status
      - jaxjobs/finalizers
      - xgboostjobs/status
      - xgboostjobs/finalizers
    verbs: [update]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, get, create, delete]
  # Used only with --gang-scheduler-name.
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, create, update, delete]
