# pykatib beside Kubeflow's training operator, which keeps the training jobs and their CRDs:
# kubectl apply -k manifests/external-training-operator
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../standalone
patches:
  - target: {kind: Deployment, name: katib-controller}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --no-training-operator
  - target:
      kind: CustomResourceDefinition|ValidatingAdmissionPolicy|ValidatingAdmissionPolicyBinding|ClusterRole
      # generated: name: ($training_pattern)\.kubeflow\.org|katib-training-job.*|katib-controller-training
      name: (tfjobs|pytorchjobs|jaxjobs|xgboostjobs)\.kubeflow\.org|katib-training-job.*|katib-controller-training
    patch: |-
      $patch: delete
      apiVersion: v1
      kind: any
      metadata: {name: any}
