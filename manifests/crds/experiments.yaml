# Generated from katib_api/models by scripts/generate_crds.py. Run `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: experiments.kubeflow.org
spec:
  group: kubeflow.org
  scope: Namespaced
  names:
    kind: Experiment
    listKind: ExperimentList
    singular: experiment
    plural: experiments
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
    - name: Trials
      type: integer
      jsonPath: .status.trials
    - name: Running
      type: integer
      jsonPath: .status.trialsRunning
    - name: Succeeded
      type: integer
      jsonPath: .status.trialsSucceeded
    - name: Failed
      type: integer
      jsonPath: .status.trialsFailed
    - name: Best
      type: string
      jsonPath: .status.currentOptimalTrial.objectiveValue
    - name: Error
      type: number
      jsonPath: .status.currentOptimalTrial.estimate.standardError
      priority: 1
    - name: Mean-Of
      type: integer
      jsonPath: .status.currentOptimalTrial.estimate.count
      priority: 1
    - name: Paused
      type: integer
      jsonPath: .status.trialsPaused
      priority: 1
    - name: Stopped
      type: integer
      jsonPath: .status.trialsEarlyStopped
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
        description: A search for the hyperparameter values that give the best objective metric.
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
            description: What to search, how, and for how long.
            type: object
            required:
            - objective
            - algorithm
            - trialTemplate
            x-kubernetes-preserve-unknown-fields: true
            properties:
              objective:
                description: The metric to optimise, and in which direction.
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
              algorithm:
                description: How the next values are chosen.
                type: object
                required:
                - algorithmName
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  algorithmName:
                    description: The search algorithm, such as auto, random, tpe or hyperband, or a plugin's
                      name.
                    x-kubernetes-preserve-unknown-fields: true
                  algorithmSettings:
                    description: Settings of that algorithm.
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
                          description: The name of a setting, such as random_state.
                          x-kubernetes-preserve-unknown-fields: true
                        value:
                          description: The setting's value.
                          x-kubernetes-preserve-unknown-fields: true
              earlyStopping:
                description: How trials that fall behind are told, to be stopped early.
                nullable: true
                type: object
                required:
                - algorithmName
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  algorithmName:
                    description: 'The early-stopping algorithm: auto, medianstop, asha, or a plugin''s
                      name.'
                    x-kubernetes-preserve-unknown-fields: true
                  algorithmSettings:
                    description: Settings of that algorithm.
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
                          description: The name of a setting, such as random_state.
                          x-kubernetes-preserve-unknown-fields: true
                        value:
                          description: The setting's value.
                          x-kubernetes-preserve-unknown-fields: true
              parameters:
                description: The search space. Required, unless nasConfig is given.
                nullable: true
                type: array
                items:
                  type: object
                  required:
                  - name
                  - parameterType
                  - feasibleSpace
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      description: The name by which trialParameters refer to it.
                      x-kubernetes-preserve-unknown-fields: true
                    parameterType:
                      description: 'int and double take a range; discrete and categorical take a list.
                        One of: int, double, discrete, categorical.'
                      type: string
                      pattern: (?i)^(int|double|discrete|categorical|float|integer)$
                    feasibleSpace:
                      description: The values that may be tried.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        min:
                          description: The lowest value of an int or a double.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        max:
                          description: The highest value, which may be tried.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        step:
                          description: Only min plus a multiple of this is tried. Unless set, it is 1
                            for an int, and a double is continuous.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        list:
                          description: The values of a discrete or categorical parameter.
                          nullable: true
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        distribution:
                          description: 'How values are drawn between min and max. The log forms need a
                            min above 0. One of: uniform, logUniform, normal, logNormal. The default is
                            uniform.'
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                    when:
                      description: 'Makes it conditional: it is searched only while another parameter
                        is active and has one of the listed values.'
                      nullable: true
                      type: object
                      required:
                      - parameter
                      - values
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        parameter:
                          description: The name of the parameter that decides.
                          x-kubernetes-preserve-unknown-fields: true
                        values:
                          description: Its values under which this one is active.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                    default:
                      description: What its placeholder gets while it is inactive, and what the trials
                        from before it was added count as having had. Required with when, and to add it
                        to an Experiment that exists.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
              nasConfig:
                description: An architecture search instead, which takes a plugin.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  graphConfig:
                    description: The shape of the network.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      numLayers:
                        description: The number of layers. The default is 0.
                        nullable: true
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      inputSizes:
                        description: The input's dimensions.
                        nullable: true
                        type: array
                        items:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                      outputSizes:
                        description: The output's dimensions.
                        nullable: true
                        type: array
                        items:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                  operations:
                    description: What a layer may be.
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - operationType
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        operationType:
                          description: The kind of layer, such as convolution.
                          x-kubernetes-preserve-unknown-fields: true
                        parameters:
                          description: Its choices.
                          nullable: true
                          type: array
                          items:
                            type: object
                            required:
                            - name
                            - parameterType
                            - feasibleSpace
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                description: The name by which trialParameters refer to it.
                                x-kubernetes-preserve-unknown-fields: true
                              parameterType:
                                description: 'int and double take a range; discrete and categorical take
                                  a list. One of: int, double, discrete, categorical.'
                                type: string
                                pattern: (?i)^(int|double|discrete|categorical|float|integer)$
                              feasibleSpace:
                                description: The values that may be tried.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  min:
                                    description: The lowest value of an int or a double.
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  max:
                                    description: The highest value, which may be tried.
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  step:
                                    description: Only min plus a multiple of this is tried. Unless set,
                                      it is 1 for an int, and a double is continuous.
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  list:
                                    description: The values of a discrete or categorical parameter.
                                    nullable: true
                                    type: array
                                    items:
                                      x-kubernetes-preserve-unknown-fields: true
                                  distribution:
                                    description: 'How values are drawn between min and max. The log forms
                                      need a min above 0. One of: uniform, logUniform, normal, logNormal.
                                      The default is uniform.'
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                              when:
                                description: 'Makes it conditional: it is searched only while another
                                  parameter is active and has one of the listed values.'
                                nullable: true
                                type: object
                                required:
                                - parameter
                                - values
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  parameter:
                                    description: The name of the parameter that decides.
                                    x-kubernetes-preserve-unknown-fields: true
                                  values:
                                    description: Its values under which this one is active.
                                    type: array
                                    items:
                                      x-kubernetes-preserve-unknown-fields: true
                              default:
                                description: What its placeholder gets while it is inactive, and what
                                  the trials from before it was added count as having had. Required with
                                  when, and to add it to an Experiment that exists.
                                nullable: true
                                x-kubernetes-preserve-unknown-fields: true
              initialTrials:
                description: Points to try first, in this order. They count toward maxTrialCount. The
                  best trial's gain is measured from the first.
                nullable: true
                type: array
                items:
                  type: object
                  required:
                  - parameterAssignments
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    parameterAssignments:
                      description: A value for each active parameter.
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
                    outsideSpace:
                      description: If true, its values may lie outside the parameters' ranges and lists.
                      nullable: true
                      type: boolean
              warmStart:
                description: Earlier trials that inform the search. They count toward neither the budget
                  nor the best.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  experiments:
                    description: The names of earlier Experiments in this namespace.
                    nullable: true
                    type: array
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                  imports:
                    description: Tables of trials from elsewhere, such as the CSV of katib export. The
                      search waits until each can be read.
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          description: What messages and the status call these trials.
                          x-kubernetes-preserve-unknown-fields: true
                        configMapName:
                          description: The ConfigMap in this namespace whose one key holds them, as CSV.
                            Unless set, it is the Experiment's name, a hyphen and this name.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
              trialTemplate:
                description: What each trial runs.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  primaryContainerName:
                    description: The container that trains and reports metrics. Unless set, it is the
                      job's main container. A kind of job that pykatib does not know needs it.
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  primaryPodLabels:
                    description: Metrics are read from the pods that have all these labels. Unless set,
                      they are read from the chief, master or launcher, from worker 0 of a job that has
                      none, and from every pod of a Job.
                    nullable: true
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                  successCondition:
                    description: A GJSON path that finds an object in the job once it has succeeded. It
                      has a default for a Job, a Pod and Kubeflow's jobs.
                    nullable: true
                    type: string
                  failureCondition:
                    description: A GJSON path that finds an object in the job once it has failed. It has
                      a default for a Job, a Pod and Kubeflow's jobs.
                    nullable: true
                    type: string
                  activeDeadlineSeconds:
                    description: A trial that runs longer than this fails.
                    nullable: true
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  startDeadlineSeconds:
                    description: A trial held this long by an image or configuration error fails. Time
                      spent queued, unscheduled or pulling an image does not count. The default is 900.
                    nullable: true
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  retryLimit:
                    description: How often a trial is run again after an eviction or the loss of a node.
                      These runs do not count as failures. The default is 3.
                    nullable: true
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  trialSpec:
                    description: The job that each trial runs, with placeholders and without a name. Required,
                      unless configMap is given.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  configMap:
                    description: Where the job is kept instead. Edits reach later trials.
                    nullable: true
                    type: object
                    required:
                    - configMapName
                    - templatePath
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      configMapName:
                        description: The ConfigMap's name.
                        x-kubernetes-preserve-unknown-fields: true
                      configMapNamespace:
                        description: The Experiment's namespace, as when this is unset, or the controller's
                          if the ConfigMap has the label katib.kubeflow.org/component=trial-templates.
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      templatePath:
                        description: The key in its data that holds the job, as YAML.
                        x-kubernetes-preserve-unknown-fields: true
                  trialParameters:
                    description: The placeholders that trialSpec uses.
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      - reference
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          description: The NAME of the placeholder ${trialParameters.NAME}.
                          x-kubernetes-preserve-unknown-fields: true
                        description:
                          description: A note for readers.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        reference:
                          description: 'What fills the placeholder: the name of a parameter, or ${trialSpec.X},
                            where X is Name, Namespace, Kind, APIVersion, Labels[key] or Annotations[key].'
                          x-kubernetes-preserve-unknown-fields: true
                  configFiles:
                    description: The trainer's config files. Each trial gets a copy with its own values.
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - path
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        path:
                          description: The file as the trainer's command or env names it. It ends in .yaml,
                            .yml, .json or .toml.
                          x-kubernetes-preserve-unknown-fields: true
                        values:
                          description: The keys that each trial sets.
                          nullable: true
                          type: array
                          items:
                            type: object
                            required:
                            - key
                            - reference
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              key:
                                description: A key of the file. Nested keys and list indexes are joined
                                  by dots, as in optimizer.lr and layers.0.units.
                                x-kubernetes-preserve-unknown-fields: true
                              reference:
                                description: What replaces its value, as in trialParameters.
                                x-kubernetes-preserve-unknown-fields: true
                        content:
                          description: The file's text, of at most 64 KiB. Without it, `katib run` reads
                            the file. A cluster needs it.
                          nullable: true
                          type: string
                  commandMode:
                    description: 'How the trainer''s command and args are run. exact keeps each item as
                      one argument. shell joins them with spaces for sh -c, as Katib does, and puts values
                      in unquoted. auto splits a listed value into words as that shell would, and joins
                      only a command that is plainly written for a shell, with a warning and with its
                      values quoted. One of: auto, exact, shell. The default is auto.'
                    nullable: true
                    type: string
                    pattern: (?i)^(auto|exact|shell)?$
                  resumable:
                    description: The trainer goes on from what it finds in KATIB_TRIAL_DIR. So the early
                      stopping auto may pause it. Under hyperband and pbt, a trial starts with a copy
                      of that folder from the trial that it continues. The default is false.
                    nullable: true
                    type: boolean
                  retain:
                    description: Keep a trial's job and pods after the trial has ended. The default is
                      false.
                    nullable: true
                    type: boolean
              artifacts:
                description: Where each trial's KATIB_TRIAL_DIR is kept on a cluster, and how many trials
                  keep theirs.
                nullable: true
                type: object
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
                  keepBest:
                    description: Only this many of the best trials keep their files, besides the Pareto
                      front and those that a later trial continues. Unless set, all do.
                    nullable: true
                    type: integer
                    minimum: 1
                    maximum: 2147483647
              metricsCollectorSpec:
                description: How metrics are read from a trial.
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
              parallelTrialCount:
                description: How many trials run at once. The default is 3.
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
              maxTrialCount:
                description: The Experiment ends after this many trials.
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
              maxFailedTrialCount:
                description: The Experiment fails once this many trials, and at least one, have failed
                  or reported no objective.
                nullable: true
                type: integer
                minimum: 0
                maximum: 2147483647
              maxConsecutiveFailedTrialCount:
                description: Without maxFailedTrialCount, the Experiment fails once this many trials in
                  a row have failed. Resuming it starts a new row. The default is 20.
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
              resumePolicy:
                description: 'Under LongRunning and FromVolume, an Experiment that has ended or failed
                  goes on after an edit that leaves no limit reached. One of: Never, LongRunning, FromVolume.
                  The default is Never.'
                nullable: true
                type: string
                pattern: (?i)^(Never|Long[-_ ]?Running|From[-_ ]?Volume)?$
              allowDuplicates:
                description: Let the same values be tried more than once. The default is false.
                nullable: true
                type: boolean
              suspend:
                description: Start no new trial; those that run go on. The default is false.
                nullable: true
                type: boolean
              stop:
                description: Kill the running trials and end the Experiment. The default is false.
                nullable: true
                type: boolean
              activeDeadlineSeconds:
                description: The Experiment is stopped this long after its start.
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
          status:
            description: Progress, and the best trial so far.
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
              observedGeneration:
                description: The metadata.generation that this status reflects.
                type: integer
              observedResumeRequest:
                description: The value of the annotation katib.kubeflow.org/resume that this status reflects.
                type: string
              resumedAfterTrial:
                description: The number of the newest Trial when that was set. Failures up to it are not
                  in a row.
                type: integer
              reopenCount:
                description: How often it has gone on after an end.
                type: integer
              currentOptimalTrial:
                description: The best trial so far by objectiveMetricName, of those within the constraints.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  bestTrialName:
                    description: The name of that Trial.
                    type: string
                  parameterAssignments:
                    description: The values it was given.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          description: The name of a parameter.
                          x-kubernetes-preserve-unknown-fields: true
                        value:
                          description: The parameter's value in this trial.
                          x-kubernetes-preserve-unknown-fields: true
                  observation:
                    description: What it reported.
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
                  objectiveValue:
                    description: Its objective metric under that metric's strategy. With noisy, the estimate's
                      mean.
                    type: string
                  partial:
                    description: Why its result is partial. Such a trial is the best only while no trial
                      has a full result.
                    type: string
                  estimate:
                    description: With noisy, what all the trials with these values have shown. This one
                      did best of them.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mean:
                        description: The mean result of the trials that had these values.
                        type: number
                      standardError:
                        description: The standard error of that mean, from two results on.
                        type: number
                      count:
                        description: How many results it is the mean of.
                        type: integer
                      meanOfRepeats:
                        description: The mean without the results that got these values chosen, which
                          tend to be lucky.
                        type: number
                      failed:
                        description: How many more trials with them failed or broke a constraint.
                        type: integer
                      trials:
                        description: The Trials that gave the first 20 results.
                        type: array
                        items:
                          type: string
                  luck:
                    description: Without noisy, why it may be the best only by luck.
                    type: string
              baseline:
                description: The trial that ran the first of initialTrials.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  trialName:
                    description: The name of that Trial.
                    type: string
                  state:
                    description: Its state, such as Running, Succeeded or Failed.
                    type: string
                  objectiveValue:
                    description: Its result, if it has one.
                    type: string
                  partial:
                    description: Why that result is partial.
                    type: string
                  feasible:
                    description: Whether that result is within the constraints.
                    type: boolean
              paretoOptimalTrials:
                description: With several objectives, the trials within the constraints that no other
                  beats, the best by objectiveMetricName first. Of a long list, the ends and an even spread
                  are kept.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    bestTrialName:
                      description: The name of that Trial.
                      type: string
                    parameterAssignments:
                      description: The values it was given.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            description: The name of a parameter.
                            x-kubernetes-preserve-unknown-fields: true
                          value:
                            description: The parameter's value in this trial.
                            x-kubernetes-preserve-unknown-fields: true
                    observation:
                      description: What it reported.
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
                                description: Of a metric with no strategy of its own, its value at the
                                  step that gave the objective's. Of one that the objective does not list,
                                  or an objective whose model a callback keeps, its last. Where it is
                                  set, it stands for the trial.
                                type: string
                    objectiveValue:
                      description: Its objective metric under that metric's strategy. With noisy, the
                        estimate's mean.
                      type: string
                    partial:
                      description: Why its result is partial. Such a trial is the best only while no trial
                        has a full result.
                      type: string
                    estimate:
                      description: With noisy, what all the trials with these values have shown. This
                        one did best of them.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        mean:
                          description: The mean result of the trials that had these values.
                          type: number
                        standardError:
                          description: The standard error of that mean, from two results on.
                          type: number
                        count:
                          description: How many results it is the mean of.
                          type: integer
                        meanOfRepeats:
                          description: The mean without the results that got these values chosen, which
                            tend to be lucky.
                          type: number
                        failed:
                          description: How many more trials with them failed or broke a constraint.
                          type: integer
                        trials:
                          description: The Trials that gave the first 20 results.
                          type: array
                          items:
                            type: string
                    luck:
                      description: Without noisy, why it may be the best only by luck.
                      type: string
              trialsParetoOptimal:
                description: The number of such Trials, listed or not.
                type: integer
              trialsOutsideConstraints:
                description: With constraints, the number of Trials whose result breaks one.
                type: integer
              trialsPartial:
                description: 'The number of Trials whose result is partial: they were stopped early, or
                  ran on a lower rung of hyperband. Where this is unset, they are ranked with the others.'
                type: integer
              series:
                description: The series that its trials are scored on, the objective's first.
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
              scoringRule:
                description: The version of the rules that score its trials, fixed when it begins. Unless
                  set, it is 1.
                type: integer
              fittedNoise:
                description: The deviation of the noise that a model last found in the results, or 0 for
                  none.
                type: number
              borrowedTrials:
                description: How many trials are borrowed from each source in warmStart.
                type: object
                additionalProperties:
                  type: integer
              trials:
                description: The number of Trials in any state. The default is 0.
                type: integer
              trialsPending:
                description: The number of Trials that have not started. The default is 0.
                type: integer
              trialsRunning:
                description: The number of Trials that are running. The default is 0.
                type: integer
              trialsPaused:
                description: The number of Trials that are paused, and may go on. The default is 0.
                type: integer
              trialsSucceeded:
                description: The number of Trials that succeeded. The default is 0.
                type: integer
              trialsFailed:
                description: The number of Trials that failed. The default is 0.
                type: integer
              trialsKilled:
                description: The number of Trials that were killed. The default is 0.
                type: integer
              trialsEarlyStopped:
                description: The number of Trials that were stopped early. The default is 0.
                type: integer
              trialMetricsUnavailable:
                description: The number of Trials that ended with no objective value. The default is 0.
                type: integer
              pendingTrialList:
                description: Names of Trials that have not started. A long list is cut short.
                type: array
                items:
                  type: string
              runningTrialList:
                description: Names of Trials that are running. A long list is cut short.
                type: array
                items:
                  type: string
              pausedTrialList:
                description: Names of Trials that are paused, and may go on. A long list is cut short.
                type: array
                items:
                  type: string
              succeededTrialList:
                description: Names of Trials that succeeded. A long list is cut short.
                type: array
                items:
                  type: string
              failedTrialList:
                description: Names of Trials that failed. A long list is cut short.
                type: array
                items:
                  type: string
              killedTrialList:
                description: Names of Trials that were killed. A long list is cut short.
                type: array
                items:
                  type: string
              earlyStoppedTrialList:
                description: Names of Trials that were stopped early. A long list is cut short.
                type: array
                items:
                  type: string
              metricsUnavailableTrialList:
                description: Names of Trials that ended with no objective value. A long list is cut short.
                type: array
                items:
                  type: string
              refusedEdit:
                description: Why the latest spec is not acted on. No trial starts until it is undone or
                  corrected.
                type: string
              warnings:
                description: What looks like a mistake but does not stop the search.
                type: array
                items:
                  type: string
  - name: v1alpha3
    served: true
    storage: false
    deprecated: true
    deprecationWarning: kubeflow.org/v1alpha3 is an old version. Run `katib convert` on the file to rewrite
      it.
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
    - name: Trials
      type: integer
      jsonPath: .status.trials
    - name: Running
      type: integer
      jsonPath: .status.trialsRunning
    - name: Succeeded
      type: integer
      jsonPath: .status.trialsSucceeded
    - name: Failed
      type: integer
      jsonPath: .status.trialsFailed
    - name: Best
      type: string
      jsonPath: .status.currentOptimalTrial.objectiveValue
    - name: Error
      type: number
      jsonPath: .status.currentOptimalTrial.estimate.standardError
      priority: 1
    - name: Mean-Of
      type: integer
      jsonPath: .status.currentOptimalTrial.estimate.count
      priority: 1
    - name: Paused
      type: integer
      jsonPath: .status.trialsPaused
      priority: 1
    - name: Stopped
      type: integer
      jsonPath: .status.trialsEarlyStopped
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
            type: object
            required:
            - objective
            - algorithm
            - trialTemplate
            x-kubernetes-preserve-unknown-fields: true
            properties:
              objective:
                type: object
                required:
                - type
                - objectiveMetricName
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  type:
                    type: string
                    pattern: (?i)^(minimize|maximize|max|maximise|min|minimise)$
                  goal:
                    nullable: true
                    type: number
                  objectiveMetricName:
                    x-kubernetes-preserve-unknown-fields: true
                  additionalMetricNames:
                    nullable: true
                    type: array
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                  metricStrategies:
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
                          x-kubernetes-preserve-unknown-fields: true
                        value:
                          type: string
                          pattern: (?i)^(min|max|latest)$
                  additionalObjectives:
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
                          type: string
                          pattern: (?i)^(minimize|maximize|max|maximise|min|minimise)$
                        objectiveMetricName:
                          x-kubernetes-preserve-unknown-fields: true
                  constraints:
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - metricName
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        metricName:
                          x-kubernetes-preserve-unknown-fields: true
                        min:
                          nullable: true
                          type: number
                        max:
                          nullable: true
                          type: number
                  noisy:
                    nullable: true
                    type: boolean
              algorithm:
                type: object
                required:
                - algorithmName
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  algorithmName:
                    x-kubernetes-preserve-unknown-fields: true
                  algorithmSettings:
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
                          x-kubernetes-preserve-unknown-fields: true
                        value:
                          x-kubernetes-preserve-unknown-fields: true
              earlyStopping:
                nullable: true
                type: object
                required:
                - algorithmName
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  algorithmName:
                    x-kubernetes-preserve-unknown-fields: true
                  algorithmSettings:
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
                          x-kubernetes-preserve-unknown-fields: true
                        value:
                          x-kubernetes-preserve-unknown-fields: true
              parameters:
                nullable: true
                type: array
                items:
                  type: object
                  required:
                  - name
                  - parameterType
                  - feasibleSpace
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      x-kubernetes-preserve-unknown-fields: true
                    parameterType:
                      type: string
                      pattern: (?i)^(int|double|discrete|categorical|float|integer)$
                    feasibleSpace:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        min:
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        max:
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        step:
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        list:
                          nullable: true
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        distribution:
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                    when:
                      nullable: true
                      type: object
                      required:
                      - parameter
                      - values
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        parameter:
                          x-kubernetes-preserve-unknown-fields: true
                        values:
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                    default:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
              nasConfig:
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  graphConfig:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      numLayers:
                        nullable: true
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      inputSizes:
                        nullable: true
                        type: array
                        items:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                      outputSizes:
                        nullable: true
                        type: array
                        items:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                  operations:
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - operationType
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        operationType:
                          x-kubernetes-preserve-unknown-fields: true
                        parameters:
                          nullable: true
                          type: array
                          items:
                            type: object
                            required:
                            - name
                            - parameterType
                            - feasibleSpace
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                x-kubernetes-preserve-unknown-fields: true
                              parameterType:
                                type: string
                                pattern: (?i)^(int|double|discrete|categorical|float|integer)$
                              feasibleSpace:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  min:
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  max:
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  step:
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  list:
                                    nullable: true
                                    type: array
                                    items:
                                      x-kubernetes-preserve-unknown-fields: true
                                  distribution:
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                              when:
                                nullable: true
                                type: object
                                required:
                                - parameter
                                - values
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  parameter:
                                    x-kubernetes-preserve-unknown-fields: true
                                  values:
                                    type: array
                                    items:
                                      x-kubernetes-preserve-unknown-fields: true
                              default:
                                nullable: true
                                x-kubernetes-preserve-unknown-fields: true
              initialTrials:
                nullable: true
                type: array
                items:
                  type: object
                  required:
                  - parameterAssignments
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    parameterAssignments:
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        - value
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            x-kubernetes-preserve-unknown-fields: true
                          value:
                            x-kubernetes-preserve-unknown-fields: true
                    outsideSpace:
                      nullable: true
                      type: boolean
              warmStart:
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  experiments:
                    nullable: true
                    type: array
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                  imports:
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          x-kubernetes-preserve-unknown-fields: true
                        configMapName:
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
              trialTemplate:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  primaryContainerName:
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  primaryPodLabels:
                    nullable: true
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                  successCondition:
                    nullable: true
                    type: string
                  failureCondition:
                    nullable: true
                    type: string
                  activeDeadlineSeconds:
                    nullable: true
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  startDeadlineSeconds:
                    nullable: true
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  retryLimit:
                    nullable: true
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  trialSpec:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  configMap:
                    nullable: true
                    type: object
                    required:
                    - configMapName
                    - templatePath
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      configMapName:
                        x-kubernetes-preserve-unknown-fields: true
                      configMapNamespace:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      templatePath:
                        x-kubernetes-preserve-unknown-fields: true
                  trialParameters:
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      - reference
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          x-kubernetes-preserve-unknown-fields: true
                        description:
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        reference:
                          x-kubernetes-preserve-unknown-fields: true
                  configFiles:
                    nullable: true
                    type: array
                    items:
                      type: object
                      required:
                      - path
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        path:
                          x-kubernetes-preserve-unknown-fields: true
                        values:
                          nullable: true
                          type: array
                          items:
                            type: object
                            required:
                            - key
                            - reference
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              key:
                                x-kubernetes-preserve-unknown-fields: true
                              reference:
                                x-kubernetes-preserve-unknown-fields: true
                        content:
                          nullable: true
                          type: string
                  commandMode:
                    nullable: true
                    type: string
                    pattern: (?i)^(auto|exact|shell)?$
                  resumable:
                    nullable: true
                    type: boolean
                  retain:
                    nullable: true
                    type: boolean
              artifacts:
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  claimName:
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  url:
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  secretName:
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  keepBest:
                    nullable: true
                    type: integer
                    minimum: 1
                    maximum: 2147483647
              metricsCollectorSpec:
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  collector:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      kind:
                        nullable: true
                        type: string
                        pattern: (?i)^(Std[-_ ]?Out|File|Tensor[-_ ]?Flow[-_ ]?Event|Prometheus[-_ ]?Metric|Custom|Push|none)?$
                      customCollector:
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  source:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      fileSystemPath:
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          path:
                            nullable: true
                            type: string
                          kind:
                            nullable: true
                            type: string
                            pattern: (?i)^(File|Directory)?$
                          format:
                            nullable: true
                            type: string
                            pattern: (?i)^(TEXT|JSON)?$
                      httpGet:
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          port:
                            nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          path:
                            nullable: true
                            type: string
                          host:
                            nullable: true
                            type: string
                          scheme:
                            nullable: true
                            type: string
                          httpHeaders:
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
                                  x-kubernetes-preserve-unknown-fields: true
                                value:
                                  x-kubernetes-preserve-unknown-fields: true
                      filter:
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          metricsFormat:
                            nullable: true
                            type: array
                            items:
                              type: string
              parallelTrialCount:
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
              maxTrialCount:
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
              maxFailedTrialCount:
                nullable: true
                type: integer
                minimum: 0
                maximum: 2147483647
              maxConsecutiveFailedTrialCount:
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
              resumePolicy:
                nullable: true
                type: string
                pattern: (?i)^(Never|Long[-_ ]?Running|From[-_ ]?Volume)?$
              allowDuplicates:
                nullable: true
                type: boolean
              suspend:
                nullable: true
                type: boolean
              stop:
                nullable: true
                type: boolean
              activeDeadlineSeconds:
                nullable: true
                type: integer
                minimum: 1
                maximum: 2147483647
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              conditions:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastUpdateTime:
                      type: string
                      format: date-time
                    lastTransitionTime:
                      type: string
                      format: date-time
              startTime:
                type: string
                format: date-time
              completionTime:
                type: string
                format: date-time
              observedGeneration:
                type: integer
              observedResumeRequest:
                type: string
              resumedAfterTrial:
                type: integer
              reopenCount:
                type: integer
              currentOptimalTrial:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  bestTrialName:
                    type: string
                  parameterAssignments:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          x-kubernetes-preserve-unknown-fields: true
                        value:
                          x-kubernetes-preserve-unknown-fields: true
                  observation:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      metrics:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              type: string
                            min:
                              type: string
                            max:
                              type: string
                            latest:
                              type: string
                            value:
                              type: string
                  objectiveValue:
                    type: string
                  partial:
                    type: string
                  estimate:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mean:
                        type: number
                      standardError:
                        type: number
                      count:
                        type: integer
                      meanOfRepeats:
                        type: number
                      failed:
                        type: integer
                      trials:
                        type: array
                        items:
                          type: string
                  luck:
                    type: string
              baseline:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  trialName:
                    type: string
                  state:
                    type: string
                  objectiveValue:
                    type: string
                  partial:
                    type: string
                  feasible:
                    type: boolean
              paretoOptimalTrials:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    bestTrialName:
                      type: string
                    parameterAssignments:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            x-kubernetes-preserve-unknown-fields: true
                          value:
                            x-kubernetes-preserve-unknown-fields: true
                    observation:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        metrics:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              name:
                                type: string
                              min:
                                type: string
                              max:
                                type: string
                              latest:
                                type: string
                              value:
                                type: string
                    objectiveValue:
                      type: string
                    partial:
                      type: string
                    estimate:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        mean:
                          type: number
                        standardError:
                          type: number
                        count:
                          type: integer
                        meanOfRepeats:
                          type: number
                        failed:
                          type: integer
                        trials:
                          type: array
                          items:
                            type: string
                    luck:
                      type: string
              trialsParetoOptimal:
                type: integer
              trialsOutsideConstraints:
                type: integer
              trialsPartial:
                type: integer
              series:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    metric:
                      type: string
                    name:
                      type: string
                    line:
                      type: string
                    kind:
                      type: string
                    unit:
                      type: string
                    strategy:
                      type: string
              scoringRule:
                type: integer
              fittedNoise:
                type: number
              borrowedTrials:
                type: object
                additionalProperties:
                  type: integer
              trials:
                type: integer
              trialsPending:
                type: integer
              trialsRunning:
                type: integer
              trialsPaused:
                type: integer
              trialsSucceeded:
                type: integer
              trialsFailed:
                type: integer
              trialsKilled:
                type: integer
              trialsEarlyStopped:
                type: integer
              trialMetricsUnavailable:
                type: integer
              pendingTrialList:
                type: array
                items:
                  type: string
              runningTrialList:
                type: array
                items:
                  type: string
              pausedTrialList:
                type: array
                items:
                  type: string
              succeededTrialList:
                type: array
                items:
                  type: string
              failedTrialList:
                type: array
                items:
                  type: string
              killedTrialList:
                type: array
                items:
                  type: string
              earlyStoppedTrialList:
                type: array
                items:
                  type: string
              metricsUnavailableTrialList:
                type: array
                items:
                  type: string
              refusedEdit:
                type: string
              warnings:
                type: array
                items:
                  type: string
