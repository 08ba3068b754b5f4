"""The names, variables and files that the controller, the launcher and the sidecar share in a pod.

The launcher runs as `launcher RUN_FOLDER -- COMMAND...`. Each time it starts the trainer it takes
the next attempt number, from 1, and writes the files below in the run folder, in their order.
"""

from pathlib import Path

RUN_VOLUME = "katib-run"
RUN_FOLDER = "/var/run/katib"
LAUNCHER = f"{RUN_FOLDER}/launcher"
LAUNCHER_CONTAINER = "katib-launcher"
IMAGE_LAUNCHER = "/usr/local/bin/katib-launcher"

# Katib's names: its SDK asks for the logs of these containers.
METRICS_VOLUME = "metrics-volume"
LOG_SIDECAR = "metrics-logger-and-collector"
EVENT_SIDECAR = "metrics-collector"
SIDECARS = (LOG_SIDECAR, EVENT_SIDECAR)
CHECKPOINT_VOLUME = "suggestion-volume"

# Under pbt, the init containers that bring in the launcher and copy the parent's checkpoints.
INHERIT_INSTALLER = "katib-inherit-install"
INHERIT_CONTAINER = "katib-inherit"

# The trainer's own files. They are in this volume, unless spec.artifacts puts them on a claim.
TRIAL_DIR_VARIABLE = "KATIB_TRIAL_DIR"
TRIAL_DIR = "/var/run/katib-trial"
TRIAL_DIR_VOLUME = "katib-trial"
# Set in a trainer that may be paused: how long SIGTERM waits while it is writing to that folder.
CHECKPOINT_GRACE_VARIABLE = "KATIB_CHECKPOINT_GRACE_SECONDS"
# The claim of spec.artifacts, or the Secret for its URL.
STORE_VOLUME = "katib-store"
STORE_FOLDER = "/var/run/katib-store"
# The containers that use the store. While one gets nowhere, its log ends in this and the cause.
RESTORE, SAVE = "katib-restore", "katib-save"
WAITING_PREFIX = "Waiting for the store: "
# With S3, where all of TRIAL_DIR_VOLUME is mounted, and what it holds.
SYNC_FOLDER = "/var/run/katib-sync"
SYNCED_FILES, SYNC_LAUNCHER, OPEN_FILES, SAVE_RECEIPT = "files", "launcher", "open", "receipt"
# The controller asks for the last save by this annotation, which the sidecar sees as a file.
SAVE_REQUEST = "katib.kubeflow.org/save-files"
SAVE_REQUEST_FOLDER, SAVE_REQUEST_FILE = "/var/run/katib-request", "save"
# This container runs until then. Its termination message is the receipt: ALL_SAVED, or why not.
HOLD = "katib-hold"
ALL_SAVED = "All files are saved."

# An annotation on a pod that must not start while another trial's may write to its metrics path.
SHARED_METRICS_PATH = "katib.kubeflow.org/shared-metrics-path"

# In the exit marker of a trainer that was sent SIGTERM, however it then exited.
SIGTERM_EXIT_CODE = 143

# Set in the containers that report through Katib's API.
TRIAL_NAME_VARIABLE = "KATIB_TRIAL_NAME"
DB_MANAGER_VARIABLE = "KATIB_DB_MANAGER_ADDRESS"
METRIC_NAMES_VARIABLE = "KATIB_METRIC_NAMES"
METRICS_PATH_VARIABLE = "KATIB_METRICS_PATH"
# Set in every trainer.
TRIAL_SEED_VARIABLE = "KATIB_TRIAL_SEED"
# Set in the sidecar.
TOKEN_VARIABLE = "KATIB_TRIAL_TOKEN"
# Set in a trainer whose metrics are read from a file.
METRICS_FILE_VARIABLE = "KATIB_METRICS_FILE"
# Set in a trainer that was given an event folder of its own, which the launcher makes.
EVENT_FOLDER_VARIABLE = "KATIB_EVENT_FOLDER"


def file_baseline(run_folder: Path, attempt: int) -> Path:
    """Return the file that holds the metrics file's Baseline, if any. It is written atomically."""
    return run_folder / f"attempt-{attempt}.baseline"


def start_marker(run_folder: Path, attempt: int) -> Path:
    """Return the file that holds the start in microseconds since 1970. It is written atomically."""
    return run_folder / f"attempt-{attempt}.start"


def attempt_log(run_folder: Path, attempt: int) -> Path:
    """Return the file with the trainer's stdout and stderr, or the first segment of them."""
    return run_folder / f"attempt-{attempt}.log"


def exit_marker(run_folder: Path, attempt: int) -> Path:
    """Return the file that holds the exit code (128 + N for signal N).

    It is written atomically, once the log is complete.
    """
    return run_folder / f"attempt-{attempt}.exit"


def summary_marker(run_folder: Path, attempt: int) -> Path:
    """Return the file that says the sidecar has written its summary. The launcher waits for it."""
    return run_folder / f"attempt-{attempt}.summarised"
