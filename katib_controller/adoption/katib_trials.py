"""Recognises the Trials that began under Katib.

Their metrics may have gone to Katib's database. `katib migrate` copies them over and only then
takes Katib's finalizer off the Trial, so until then a missing value proves nothing.
"""

from pydantic import ValidationError

from katib_api.kube.conditions import RUNNING
from katib_api.kube.objects import annotations_of, status_of, true_condition
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial

TRIAL_FINALIZER = "clean-metrics-in-db"


def awaits_migration(obj: Object) -> bool:
    return TRIAL_FINALIZER in (obj["metadata"].get("finalizers") or ())


def may_have_katibs_job(obj: Object) -> bool:
    """Whether no Experiment of ours has made this Trial, and we have seen no job of it."""
    status = status_of(obj)
    return not (_is_numbered(obj) or status.get("jobUid") or status.get("reruns"))


def is_begun_by_katib(obj: Object) -> bool:
    """Whether Katib has marked the Trial Running. We never do so without the job's UID."""
    return may_have_katibs_job(obj) and bool(true_condition(obj, RUNNING))


def parse_lenient(obj: Object) -> Trial | None:
    """Parse a Trial that Katib has started, without our checks, which are for starting one."""
    try:
        trial = Trial.model_validate(obj)
    except ValidationError:
        return None
    has_katibs_defaults = trial.spec.success_condition and trial.spec.failure_condition
    is_katibs = has_katibs_defaults and not _is_numbered(obj) and trial.status.condition(RUNNING)
    return trial if is_katibs else None


def _is_numbered(obj: Object) -> bool:
    return labels.TRIAL_NUMBER in annotations_of(obj)
