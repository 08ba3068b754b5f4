"""Labels and annotations. Katib's and the training operator's SDKs find objects by these."""

EXPERIMENT = "katib.kubeflow.org/experiment"
TRIAL = "katib.kubeflow.org/trial"
SUGGESTION = "katib.kubeflow.org/suggestion"
DEPLOYMENT = "katib.kubeflow.org/deployment"
COMPONENT = "katib.kubeflow.org/component"
# On a pod that a user starts to read files or metrics: which of the two.
TEMPORARY = "katib.kubeflow.org/temporary"

# On a local Experiment, a digest of its code. On a Trial, of the code that it ran.
CODE_VERSION = "katib.kubeflow.org/code-version"

# Under hyperband, a Trial's bracket and rung, and the Trial that it is a promotion of.
HYPERBAND_BRACKET = "hyperband.suggestion.katib.kubeflow.org/bracket"
HYPERBAND_RUNG = "hyperband.suggestion.katib.kubeflow.org/rung"
HYPERBAND_PARENT = "hyperband.suggestion.katib.kubeflow.org/parent"

# Under pbt, a Trial's member and generation, and the Trial whose checkpoints it starts from.
PBT_MEMBER = "pbt.suggestion.katib.kubeflow.org/member"
PBT_GENERATION = "pbt.suggestion.katib.kubeflow.org/generation"
PBT_PARENT = "pbt.suggestion.katib.kubeflow.org/parent"

# Under a noisy objective, on a repeat: what it is for.
REPEAT = "noisy.suggestion.katib.kubeflow.org/repeat"

OPERATOR_NAME = "training.kubeflow.org/operator-name"
JOB_NAME = "training.kubeflow.org/job-name"
REPLICA_TYPE = "training.kubeflow.org/replica-type"
REPLICA_INDEX = "training.kubeflow.org/replica-index"
JOB_ROLE = "training.kubeflow.org/job-role"
BATCH_JOB_NAME = "batch.kubernetes.io/job-name"
BATCH_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"

# Annotations of our own. Timestamps are too coarse to order Trials, so each has a number, from 1.
TRIAL_NUMBER = "katib.kubeflow.org/trial-number"
# On an Experiment: which Python function it calls. Two archives of one function are not equal.
FUNCTION_DIGEST = "katib.kubeflow.org/function-digest"
# On an Experiment: the parameters, joined by commas, whose lists are written as Python literals.
PYTHON_LISTS = "katib.kubeflow.org/python-lists"
# Likewise, the switches of a command that Python reads as True and False.
SWITCHES = "katib.kubeflow.org/switches"
# On an Experiment: how a space's dicts are nested, with its constants, as a `literals.Layout`.
PYTHON_LAYOUT = "katib.kubeflow.org/python-layout"
# On an Experiment: the folder of its files on one machine, if not that of its YAML file.
PROJECT_FOLDER = "katib.kubeflow.org/project-folder"
# On an Experiment: any new value asks it to resume, with its earlier failures no longer in a row.
RESUME_REQUEST = "katib.kubeflow.org/resume"
# On a trial's job and pods: whose they are, and how often the job had been made anew.
TRIAL_UID = "katib.kubeflow.org/trial-uid"
TRIAL_RUN = "katib.kubeflow.org/trial-run"
# On pods that have different names and yet are tries at the same work, as a batch Job's are.
REPLICA = "katib.kubeflow.org/replica"
