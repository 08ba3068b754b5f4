apiVersion: config.kubeflow.org/v1beta1
kind: KatibConfig
init:
  controller:
    # The kinds that a trial may run, as Kind.version.group. They need not be installed.
    # The controller needs rights on each: see controller-rbac.yaml.
    # generated: trialResources: $trial_resources
    trialResources:
      - Job.v1.batch
      - Pod.v1.
      - TFJob.v1.kubeflow.org
      - PyTorchJob.v1.kubeflow.org
      - JAXJob.v1.kubeflow.org
      - XGBoostJob.v1.kubeflow.org
      - MPIJob.v1.kubeflow.org
      - MPIJob.v2beta1.kubeflow.org
      - TrainJob.v1alpha1.trainer.kubeflow.org
