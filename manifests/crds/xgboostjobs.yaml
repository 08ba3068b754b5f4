# Generated from katib_api/models by scripts/generate_crds.py. Run `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: xgboostjobs.kubeflow.org
spec:
  group: kubeflow.org
  scope: Namespaced
  names:
    kind: XGBoostJob
    listKind: XGBoostJobList
    singular: xgboostjob
    plural: xgboostjobs
    categories:
    - all
    - kubeflow
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.conditions[-1:].type
    - name: Reason
      type: string
      jsonPath: .status.conditions[-1:].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[-1:].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'An XGBoost or LightGBM training job: pods that find their master through variables.'
        type: object
        x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The replicas, and the rules they run under.
            type: object
            required:
            - xgbReplicaSpecs
            x-kubernetes-preserve-unknown-fields: true
            properties:
              runPolicy:
                description: Limits and clean-up. Can be edited.
                nullable: false
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  cleanPodPolicy:
                    description: 'Which pods are deleted when the job ends. One of: None, Running, All.
                      The default is None.'
                    nullable: true
                    type: string
                    pattern: (?i)^(None|Running|All)?$
                  ttlSecondsAfterFinished:
                    description: The job is deleted this long after it ends.
                    nullable: true
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  activeDeadlineSeconds:
                    description: A job that runs longer than this fails.
                    nullable: true
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  backoffLimit:
                    description: How many restarts are allowed before the job fails.
                    nullable: true
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  suspend:
                    description: While true, the job has no pods. The default is false.
                    nullable: true
                    type: boolean
                  managedBy:
                    description: 'The controller that runs the job: kubeflow.org/training-operator (this
                      one) or kueue.x-k8s.io/multikueue. Cannot be edited.'
                    nullable: true
                    type: string
                  schedulingPolicy:
                    description: Settings for a gang scheduler.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      minAvailable:
                        description: How many pods must be able to start together.
                        nullable: true
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      queue:
                        description: The gang scheduler's queue.
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      minResources:
                        description: The resources that must be free before any pod starts.
                        nullable: true
                        type: object
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                      priorityClass:
                        description: The group's priority class.
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      scheduleTimeoutSeconds:
                        description: How long the scheduler waits for the whole group.
                        nullable: true
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                default: {}
              xgbReplicaSpecs:
                description: 'The pods to run, by replica type: one Master, and any number of Workers.
                  The main container of each is the one named xgboost, or its only one.'
                type: object
                additionalProperties:
                  type: object
                  required:
                  - template
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    replicas:
                      description: How many pods of this type run. Can be edited. The default is 1.
                      nullable: true
                      type: integer
                      minimum: 0
                      maximum: 10000
                    restartPolicy:
                      description: 'What follows a pod''s failure. Never fails the job, OnFailure and
                        Always restart the pod, and ExitCode restarts it only after a code of 128 or more.
                        Unless set, the pod template''s restartPolicy counts. One of: Always, OnFailure,
                        Never, ExitCode. The default is Never.'
                      nullable: true
                      type: string
                      pattern: (?i)^(Always|On[-_ ]?Failure|Never|Exit[-_ ]?Code)?$
                    template:
                      description: The pod template.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
          status:
            description: The state of its pods.
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              conditions:
                description: One entry for each type; the last is the present state.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    type:
                      description: The state in question, such as Running or Succeeded.
                      type: string
                    status:
                      description: 'Whether that state holds. One of: True, False, Unknown.'
                      type: string
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    message:
                      description: Why, as a sentence for people.
                      type: string
                    lastUpdateTime:
                      description: When this entry last changed.
                      type: string
                      format: date-time
                    lastTransitionTime:
                      description: When its status last changed.
                      type: string
                      format: date-time
              startTime:
                description: When work began.
                type: string
                format: date-time
              completionTime:
                description: When it reached its final state.
                type: string
                format: date-time
              replicaStatuses:
                description: Counts of pods, by replica type.
                type: object
                additionalProperties:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    active:
                      description: The number of running pods.
                      type: integer
                    succeeded:
                      description: The number of pods that succeeded.
                      type: integer
                    failed:
                      description: The number of pods that failed.
                      type: integer
                    selector:
                      description: A label selector for the pods, which an autoscaler reads.
                      type: string
              restarts:
                description: The failures of pods that were replaced, by replica.
                type: object
                additionalProperties:
                  description: The failures of one replica's earlier pods, which outlive those pods.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    count:
                      description: How many there were.
                      type: integer
                    disruptions:
                      description: How many more pods were lost to their node. The default is 0.
                      type: integer
                    lastPodUid:
                      description: The pod that failed last, so that it counts once.
                      type: string
                    lastFailureTime:
                      description: When it failed; back-off runs from then.
                      type: string
                      format: date-time
              succeededReplicas:
                description: Replicas that are done, and are not run again if their pods go.
                type: array
                items:
                  type: string
