"""Reads objects without the product's helpers, so that a bug in one cannot hide itself."""

import marshal

RESUME = "katib.kubeflow.org/resume"
TRIAL_NUMBER = "katib.kubeflow.org/trial-number"
TRIAL_UID = "katib.kubeflow.org/trial-uid"
TRIAL_RUN = "katib.kubeflow.org/trial-run"

_FINAL = ("Succeeded", "Failed", "Killed", "EarlyStopped", "MetricsUnavailable", "Complete")


def copy(obj):
    return marshal.loads(marshal.dumps(obj))


def name(obj):
    return obj["metadata"]["name"]


def uid(obj):
    return obj["metadata"]["uid"]


def owner(obj):
    references = obj["metadata"].get("ownerReferences")
    return references[0]["uid"] if references else None


def annotation(obj, key):
    return obj["metadata"].get("annotations", {}).get(key)


def is_being_deleted(obj):
    return "deletionTimestamp" in obj["metadata"]


def status(obj):
    return obj.get("status", {})


def pod_has_ended(pod):
    return status(pod).get("phase") in ("Succeeded", "Failed")


def condition(obj, *types):
    for found in status(obj).get("conditions", ()):
        if found["type"] in types and found["status"] == "True":
            return found
    return None


def ending(obj):
    """The final condition's type and reason, if there is one."""
    found = condition(obj, *_FINAL)
    return found and (found["type"], found.get("reason"))


def is_paused(trial):
    return bool(condition(trial, "Paused"))


def assignments(trial):
    return {each["name"]: each["value"] for each in trial["spec"]["parameterAssignments"]}
