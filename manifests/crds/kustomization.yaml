apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# generated: resources: $crd_files
resources:
  - experiments.yaml
  - jaxjobs.yaml
  - pytorchjobs.yaml
  - suggestions.yaml
  - tfjobs.yaml
  - trials.yaml
  - xgboostjobs.yaml
  - policy-edits.yaml
  - policy-experiments.yaml
  - policy-reopening.yaml
  - policy-training-jobs.yaml
  - policy-trial-jobs.yaml
