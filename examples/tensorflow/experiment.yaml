# Tune a TensorFlow digit classifier that two workers train together (train.py).
#
#   On this machine:  katib run examples/tensorflow/experiment.yaml     (or: make demo)
#   On Kubernetes:    kubectl apply -f examples/tensorflow/experiment.yaml
#                     after you have built the image below from this folder's Containerfile
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: digits
spec:
  # What makes one trial better than another. The names are those given to tf.summary.scalar.
  objective:
    type: maximize
    objectiveMetricName: accuracy
    additionalMetricNames: [loss]
    # Judge a trial by its last epoch. The default would be its best one.
    metricStrategies:
      - {name: accuracy, value: latest}
      - {name: loss, value: latest}

  # How values are chosen: a few spread evenly, then by a model of the results so far.
  algorithm:
    algorithmName: auto
    algorithmSettings:
      - {name: random_state, value: "1"}

  # With a real model, whose epochs take longer than its start, switch this on. It ends the trials
  # whose curves show that they will not be among the best.
  # earlyStopping: {algorithmName: auto}

  maxTrialCount: 20
  parallelTrialCount: 2
  maxFailedTrialCount: 3

  # The search space.
  parameters:
    - name: learning-rate
      parameterType: double
      feasibleSpace: {min: "0.001", max: "0.5", distribution: logUniform}
    - name: hidden-units
      parameterType: int
      feasibleSpace: {min: "4", max: "64"}
    - name: activation
      parameterType: categorical
      feasibleSpace:
        list: [relu, tanh, sigmoid]

  # Where results come from: the event files in this folder, which the trainer gets as --log-dir.
  # `katib run` gives each trial a folder of its own, and rewrites that argument to match.
  metricsCollectorSpec:
    collector:
      kind: TensorFlowEvent
    source:
      fileSystemPath:
        kind: Directory
        path: /var/log/katib/tfevent

  # On Kubernetes, this keeps the models. Without it they go with their pods.
  # artifacts: {claimName: models, keepBest: 3}

  # What one trial runs.
  trialTemplate:
    primaryContainerName: tensorflow
    # train.py goes on from its checkpoint, so early stopping may pause a trial and come back to it.
    # resumable: true
    # Each entry fills ${trialParameters.NAME} below with the value of a parameter above.
    trialParameters:
      - {name: learningRate, reference: learning-rate}
      - {name: hiddenUnits, reference: hidden-units}
      - {name: activation, reference: activation}
    trialSpec:
      apiVersion: kubeflow.org/v1
      kind: TFJob
      spec:
        tfReplicaSpecs:
          Worker:
            replicas: 2
            restartPolicy: Never
            template:
              spec:
                containers:
                  - name: tensorflow
                    # `katib run` ignores the image: it runs the command in this file's folder.
                    image: localhost/pykatib-digits:dev
                    command:
                      - python3
                      - train.py
                      - --learning-rate=${trialParameters.learningRate}
                      - --hidden-units=${trialParameters.hiddenUnits}
                      - --activation=${trialParameters.activation}
                      - --log-dir=/var/log/katib/tfevent
                      # The trial's own folder, which `katib best digits --files DIR` fetches.
                      - --model-dir=$(KATIB_TRIAL_DIR)
