# Generated from katib_api/models by scripts/generate_crds.py. Run `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: suggestions.kubeflow.org
spec:
  group: kubeflow.org
  scope: Namespaced
  names:
    kind: Suggestion
    listKind: SuggestionList
    singular: suggestion
    plural: suggestions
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
    - name: Requested
      type: integer
      jsonPath: .spec.requests
    - name: Assigned
      type: integer
      jsonPath: .status.suggestionCount
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[-1:].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: The points that an Experiment's algorithm has proposed. The controller writes it.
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
            description: What the algorithm is asked for.
            type: object
            required:
            - algorithm
            x-kubernetes-preserve-unknown-fields: true
            properties:
              algorithm:
                description: The Experiment's algorithm.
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
                description: The Experiment's early stopping.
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
              requests:
                description: How many points were asked for, in all. The default is 0.
                nullable: true
                type: integer
                minimum: 0
                maximum: 2147483647
              resumePolicy:
                description: 'The Experiment''s resume policy. One of: Never, LongRunning, FromVolume.
                  The default is Never.'
                nullable: true
                type: string
                pattern: (?i)^(Never|Long[-_ ]?Running|From[-_ ]?Volume)?$
              acceptedExperiment:
                description: The last version of the Experiment that the controller accepted, as JSON.
                  An edit is compared with it.
                nullable: true
                type: string
          status:
            description: What the algorithm has answered.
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
              suggestionCount:
                description: How many points were given, in all. The default is 0.
                type: integer
              spaceSize:
                description: How many points there are, once all have been given out.
                type: integer
              algorithmSettings:
                description: Settings that a plugin has returned, and is sent again.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      description: The name of a setting, such as random_state.
                      x-kubernetes-preserve-unknown-fields: true
                    value:
                      description: The setting's value.
                      x-kubernetes-preserve-unknown-fields: true
              suggestions:
                description: The points that have not yet become Trials.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      description: The name that the Trial gets.
                      type: string
                    number:
                      description: Its place among the Experiment's Trials, from 1. The default is 0.
                      type: integer
                    parameterAssignments:
                      description: The values it is given.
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
                    labels:
                      description: The algorithm's labels for it.
                      type: object
                      additionalProperties:
                        type: string
                    earlyStoppingRules:
                      description: An early-stopping plugin's rules for it.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            description: The name of a metric.
                            x-kubernetes-preserve-unknown-fields: true
                          value:
                            description: The number that it is compared with.
                            x-kubernetes-preserve-unknown-fields: true
                          comparison:
                            description: 'How the metric stands to that number when the rule is met. One
                              of: equal, less, greater.'
                            type: string
                          startStep:
                            description: The rule applies once the metric has been reported this often.
                              The default is 0.
                            type: integer
              fittedNoise:
                description: The deviation of the noise that a model last found in the results, or 0 for
                  none.
                type: number
              reopenCount:
                description: The Experiment's reopenCount that this status reflects.
                type: integer
              searchDigest:
                description: A digest of the parameters and the algorithm that this status is about.
                type: string
              suggestedBeforeEdit:
                description: The last trial number that was given out before those were last edited.
                type: integer
              initialTrialsLeft:
                description: The indexes of the initialTrials that had not been tried by then.
                type: array
                items:
                  type: integer
