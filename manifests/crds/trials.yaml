# Generated from katib_api/models by scripts/generate_crds.py. Run `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trials.kubeflow.org
spec:
  group: kubeflow.org
  scope: Namespaced
  names:
    kind: Trial
    listKind: TrialList
    singular: trial
    plural: trials
    categories:
    - all
    - kubeflow
    - katib
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Type
      type: string
      jsonPath: .status.conditions[-1:].type
    - name: Status
      type: string
      jsonPath: .status.conditions[-1:].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[-1:].reason
    - name: Objective
      type: string
      jsonPath: .status.objectiveValue
    - name: Steps
      type: integer
      jsonPath: .status.steps
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[-1:].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: One run of a training job with one value for each hyperparameter.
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
            description: What to run, and what to read from it.
            type: object
            required:
            - objective
            - runSpec
            x-kubernetes-preserve-unknown-fields: true
            properties:
              primaryContainerName:
                description: The container that trains and reports metrics. Unless set, it is the job's
                  main container. A kind of job that pykatib does not know needs it.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              primaryPodLabels:
                description: Metrics are read from the pods that have all these labels. Unless set, they
                  are read from the chief, master or launcher, from worker 0 of a job that has none, and
                  from every pod of a Job.
                nullable: true
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              successCondition:
                description: A GJSON path that finds an object in the job once it has succeeded. It has
                  a default for a Job, a Pod and Kubeflow's jobs.
                nullable: true
                type: string
              failureCondition:
                description: A GJSON path that finds an object in the job once it has failed. It has a
                  default for a Job, a Pod and Kubeflow's jobs.
                nullable: true
                type: string
              activeDeadlineSeconds:
                description: A trial that runs longer than this fails.
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
              startDeadlineSeconds:
                description: A trial held this long by an image or configuration error fails. Time spent
                  queued, unscheduled or pulling an image does not count. The default is 900.
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
              retryLimit:
                description: How often a trial is run again after an eviction or the loss of a node. These
                  runs do not count as failures. The default is 3.
                nullable: true
                type: integer
                minimum: 0
                maximum: 2147483647
              objective:
                description: The metrics to collect.
                type: object
                required:
                - type
                - objectiveMetricName
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  type:
                    description: 'Whether a lower or a higher value is better. One of: minimize, maximize.'
                    type: string
                    pattern: (?i)^(minimize|maximize|max|maximise|min|minimise)$
                  goal:
                    description: The Experiment succeeds once a trial within the constraints reaches this
                      value of objectiveMetricName.
                    nullable: true
                    type: number
                  objectiveMetricName:
                    description: The metric to optimise, named as the trainer reports it.
                    x-kubernetes-preserve-unknown-fields: true
                  additionalMetricNames:
                    description: Other metrics to record.
                    nullable: true
                    type: array
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                  metricStrategies:
                    description: How each metric's series becomes one value. Without an entry, the objective
                      takes its best value, or that of the model which a callback keeps, and any other
                      metric its value at that step.
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      - value
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          description: The name of a metric.
                          x-kubernetes-preserve-unknown-fields: true
                        value:
                          description: 'Which of the values that a trial reports stands for the trial.
                            One of: min, max, latest.'
                          type: string
                          pattern: (?i)^(min|max|latest)$
                  additionalObjectives:
                    description: More metrics to optimise. The result is then status.paretoOptimalTrials.
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - type
                      - objectiveMetricName
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        type:
                          description: 'Whether a lower or a higher value is better. One of: minimize,
                            maximize.'
                          type: string
                          pattern: (?i)^(minimize|maximize|max|maximise|min|minimise)$
                        objectiveMetricName:
                          description: Another metric to optimise.
                          x-kubernetes-preserve-unknown-fields: true
                  constraints:
                    description: Only a trial within all of these can be the best.
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - metricName
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        metricName:
                          description: The metric to hold within bounds.
                          x-kubernetes-preserve-unknown-fields: true
                        min:
                          description: The lowest value that is allowed.
                          nullable: true
                          type: number
                        max:
                          description: The highest value that is allowed.
                          nullable: true
                          type: number
                  noisy:
                    description: Results vary from run to run. The end of the budget then goes to repeats
                      of the leaders, each with its own KATIB_TRIAL_SEED, and the best is judged by the
                      mean of its trials.
                    nullable: true
                    type: boolean
              parameterAssignments:
                description: The values that are tried.
                nullable: true
                type: array
                items:
                  type: object
                  required:
                  - name
                  - value
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      description: The name of a parameter.
                      x-kubernetes-preserve-unknown-fields: true
                    value:
                      description: The parameter's value in this trial.
                      x-kubernetes-preserve-unknown-fields: true
              earlyStoppingRules:
                description: The trial is stopped when every metric named here meets its rule.
                nullable: true
                type: array
                items:
                  type: object
                  required:
                  - name
                  - value
                  - comparison
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      description: The name of a metric.
                      x-kubernetes-preserve-unknown-fields: true
                    value:
                      description: The number that it is compared with.
                      x-kubernetes-preserve-unknown-fields: true
                    comparison:
                      description: 'How the metric stands to that number when the rule is met. One of:
                        equal, less, greater.'
                      type: string
                      pattern: (?i)^(equal|less|greater)$
                    startStep:
                      description: The rule applies once the metric has been reported this often. The
                        default is 0.
                      nullable: true
                      type: integer
                      minimum: 0
                      maximum: 2147483647
              runSpec:
                description: The job to run, with the values filled in.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              retainRun:
                description: Keep the job and its pods after the trial has ended. The default is false.
                nullable: true
                type: boolean
              metricsCollector:
                description: How metrics are read from the job.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  collector:
                    description: What reads the metrics.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      kind:
                        description: 'StdOut reads the trainer''s output, File a file that it writes,
                          TensorFlowEvent its event files, and PrometheusMetric an endpoint that it serves.
                          With Push the trainer reports by itself, and with Custom a container of yours
                          does. One of: StdOut, File, TensorFlowEvent, PrometheusMetric, Custom, Push.
                          The default is StdOut.'
                        nullable: true
                        type: string
                        pattern: (?i)^(Std[-_ ]?Out|File|Tensor[-_ ]?Flow[-_ ]?Event|Prometheus[-_ ]?Metric|Custom|Push|none)?$
                      customCollector:
                        description: The container of a Custom collector.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  source:
                    description: Where and how it reads them.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      fileSystemPath:
                        description: Where the trainer writes its metrics.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          path:
                            description: An absolute path in the trainer's container. For TensorFlowEvent
                              it is /var/log/katib/tfevent/ unless set, and for File /var/log/katib/metrics.log.
                            nullable: true
                            type: string
                          kind:
                            description: 'What the path names. Event files need a Directory. One of: File,
                              Directory.'
                            nullable: true
                            type: string
                            pattern: (?i)^(File|Directory)?$
                          format:
                            description: 'The format of a File collector''s file. One of: TEXT, JSON.'
                            nullable: true
                            type: string
                            pattern: (?i)^(TEXT|JSON)?$
                      httpGet:
                        description: The endpoint of a PrometheusMetric collector.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          port:
                            description: The number of the port. The default is 8080.
                            nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          path:
                            description: The path to ask for. The default is /metrics.
                            nullable: true
                            type: string
                          host:
                            description: Only localhost or 127.0.0.1.
                            nullable: true
                            type: string
                          scheme:
                            description: Only HTTP.
                            nullable: true
                            type: string
                          httpHeaders:
                            description: Headers to send.
                            nullable: true
                            type: array
                            items:
                              type: object
                              required:
                              - name
                              - value
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                name:
                                  description: The header's name.
                                  x-kubernetes-preserve-unknown-fields: true
                                value:
                                  description: The header's value.
                                  x-kubernetes-preserve-unknown-fields: true
                      filter:
                        description: How metrics are found in text.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          metricsFormat:
                            description: 'Regular expressions (RE2) that find metrics in a line of output:
                              group 1 is the name and group 2 the value. Without any, common forms such
                              as name=value and name: value are read.'
                            nullable: true
                            type: array
                            items:
                              type: string
              artifacts:
                description: Where its KATIB_TRIAL_DIR is kept on a cluster.
                nullable: true
                type: object
                required:
                - path
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  claimName:
                    description: A PersistentVolumeClaim in this namespace. Pods on several nodes need
                      ReadWriteMany.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  url:
                    description: 'Or a place in an S3-compatible store: s3://BUCKET/PREFIX.'
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  secretName:
                    description: For url, a Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and,
                      as needed, AWS_ENDPOINT_URL and AWS_REGION. Unless set, the pod's service account
                      is used.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  path:
                    description: The trial's folder in the store.
                    x-kubernetes-preserve-unknown-fields: true
                  parentPath:
                    description: The folder there of the trial that this one continues.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
              parent:
                description: With resumable, the trial whose KATIB_TRIAL_DIR this one starts with a copy
                  of.
                nullable: true
                type: object
                required:
                - name
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  name:
                    description: The name of that Trial.
                    type: string
                  skipped:
                    description: Why this trial starts without its files after all.
                    nullable: true
                    type: string
                  objectiveValue:
                    description: Under hyperband, its result, which counts as the first part of this trial's.
                    nullable: true
                    type: string
                  observation:
                    description: Under hyperband, what it reported.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      metrics:
                        description: A summary of each metric that was asked for, and then of the others
                          in a JSON metrics file.
                        nullable: true
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              description: The name of the metric.
                              type: string
                            min:
                              description: Its lowest finite value. The default is unavailable.
                              nullable: true
                              type: string
                            max:
                              description: Its highest finite value. The default is unavailable.
                              nullable: true
                              type: string
                            latest:
                              description: The value reported last. The default is unavailable.
                              nullable: true
                              type: string
                            value:
                              description: Of a metric with no strategy of its own, its value at the step
                                that gave the objective's. Of one that the objective does not list, or
                                an objective whose model a callback keeps, its last. Where it is set,
                                it stands for the trial.
                              nullable: true
                              type: string
                  series:
                    description: Under hyperband, where its values came from.
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - metric
                      - name
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        metric:
                          description: The name of the metric.
                          type: string
                        name:
                          description: The series that counts for it, by the name that selects it.
                          type: string
                        line:
                          description: A line of output that has it, or where its event files lie.
                          nullable: true
                          type: string
                        kind:
                          description: 'What it was measured on: validation, evaluation, test, unlabelled,
                            training or fold. An Experiment''s trials all have the same.'
                          nullable: true
                          type: string
                        unit:
                          description: What follows its values, such as %.
                          nullable: true
                          type: string
                        strategy:
                          description: 'Is latest where a callback keeps the model, and the objective
                            has no strategy of its own. One of: min, max, latest.'
                          nullable: true
                          type: string
                          pattern: (?i)^(min|max|latest)?$
              scoringRule:
                description: Its Experiment's status.scoringRule. Unless set, it is 1.
                nullable: true
                type: integer
          status:
            description: Its state and result.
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
              observation:
                description: What the job reported.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  metrics:
                    description: A summary of each metric that was asked for, and then of the others in
                      a JSON metrics file.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          description: The name of the metric.
                          type: string
                        min:
                          description: Its lowest finite value. The default is unavailable.
                          type: string
                        max:
                          description: Its highest finite value. The default is unavailable.
                          type: string
                        latest:
                          description: The value reported last. The default is unavailable.
                          type: string
                        value:
                          description: Of a metric with no strategy of its own, its value at the step
                            that gave the objective's. Of one that the objective does not list, or an
                            objective whose model a callback keeps, its last. Where it is set, it stands
                            for the trial.
                          type: string
              objectiveValue:
                description: The objective metric under that metric's strategy.
                type: string
              steps:
                description: How often it had reported the objective, at its end or pause.
                type: integer
              series:
                description: Where each metric's values came from, the objective first.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    metric:
                      description: The name of the metric.
                      type: string
                    name:
                      description: The series that counts for it, by the name that selects it.
                      type: string
                    line:
                      description: A line of output that has it, or where its event files lie.
                      type: string
                    kind:
                      description: 'What it was measured on: validation, evaluation, test, unlabelled,
                        training or fold. An Experiment''s trials all have the same.'
                      type: string
                    unit:
                      description: What follows its values, such as %.
                      type: string
                    strategy:
                      description: 'Is latest where a callback keeps the model, and the objective has
                        no strategy of its own. One of: min, max, latest.'
                      type: string
              warnings:
                description: What looks like a mistake but did not fail the trial.
                type: array
                items:
                  type: string
              files:
                description: What has become of its files. Unset while it runs, and if it did not train
                  to its end.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  state:
                    description: 'Saved: all that the trainer wrote is in the store. Incomplete: some
                      may be missing. Pruned: they were deleted under keepBest. One of: Saved, Incomplete,
                      Pruned.'
                    type: string
                  message:
                    description: Why, unless they are Saved.
                    type: string
              pruneTime:
                description: When the last of its Pruned files was deleted.
                type: string
                format: date-time
              jobUid:
                description: The UID of the job that runs it.
                type: string
              runStartTime:
                description: When the job's pods were first seen running.
                type: string
                format: date-time
              disruption:
                description: The last pod lost to eviction or node loss. A failure soon after is rerun.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  message:
                    description: What happened.
                    type: string
                  podUid:
                    description: The pod that it happened to.
                    type: string
                  time:
                    description: When it was first seen.
                    type: string
                    format: date-time
              podUids:
                description: The pods that another training operator has made, to count its restarts.
                type: array
                items:
                  type: string
              reruns:
                description: How often the job has been made anew. The default is 0.
                type: integer
              resumeTimes:
                description: When it went on after each pause. These count in reruns, and not against
                  retryLimit.
                type: array
                items:
                  type: string
                  format: date-time
              resumeFault:
                description: Why a resume from its checkpoint seems to have failed.
                type: string
              pause:
                description: Its latest pause, also once it has gone on.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  step:
                    description: How often it had reported the objective.
                    type: integer
                  run:
                    description: The value of reruns then.
                    type: integer
                  reason:
                    description: Why it was paused.
                    type: string
                  promotion:
                    description: Set while it is to go on. Of such trials, the lowest takes the next free
                      slot.
                    type: integer
                  objectiveValue:
                    description: Once it has gone on, the result that it had then.
                    type: string
                  observation:
                    description: Once it has gone on, what it had reported then.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      metrics:
                        description: A summary of each metric that was asked for, and then of the others
                          in a JSON metrics file.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              description: The name of the metric.
                              type: string
                            min:
                              description: Its lowest finite value. The default is unavailable.
                              type: string
                            max:
                              description: Its highest finite value. The default is unavailable.
                              type: string
                            latest:
                              description: The value reported last. The default is unavailable.
                              type: string
                            value:
                              description: Of a metric with no strategy of its own, its value at the step
                                that gave the objective's. Of one that the objective does not list, or
                                an objective whose model a callback keeps, its last. Where it is set,
                                it stands for the trial.
                              type: string
                  series:
                    description: Once it has gone on, where those came from.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        metric:
                          description: The name of the metric.
                          type: string
                        name:
                          description: The series that counts for it, by the name that selects it.
                          type: string
                        line:
                          description: A line of output that has it, or where its event files lie.
                          type: string
                        kind:
                          description: 'What it was measured on: validation, evaluation, test, unlabelled,
                            training or fold. An Experiment''s trials all have the same.'
                          type: string
                        unit:
                          description: What follows its values, such as %.
                          type: string
                        strategy:
                          description: 'Is latest where a callback keeps the model, and the objective
                            has no strategy of its own. One of: min, max, latest.'
                          type: string
              earlierRunSeconds:
                description: How long it ran before runStartTime, in runs that a pause or a disruption
                  ended.
                type: integer
