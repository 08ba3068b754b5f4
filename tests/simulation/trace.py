"""A run as text: one line for each write, fault and trainer's end."""

from tests.simulation.objects import is_being_deleted, name, status, uid


def lines(trace):
    for time, what in trace:
        yield f"{time:9.3f}  {what if isinstance(what, str) else _describe(what)}"


def _describe(write):
    obj = write.object
    subject = f"{write.actor}: {obj['kind']} {name(obj)} ({uid(obj)})"
    if write.new is None:
        return f"{subject} is gone"
    if write.old is None:
        return f"{subject} is created"
    if is_being_deleted(obj) and not is_being_deleted(write.old):
        return f"{subject} is being deleted"
    if edits := {k: v for k, v in obj["spec"].items() if write.old["spec"].get(k) != v}:
        return f"{subject} gets {edits}"
    if status(obj) == status(write.old):
        return f"{subject} gets an annotation"
    return f"{subject} {' '.join(_facts(status(obj)))}"


def _facts(status):
    for found in status.get("conditions", ()):
        if found["status"] == "True" and found["type"] != "Created":
            yield f"{found['type']}({found.get('reason', '')})"
    for container in status.get("containerStatuses", ())[:1]:
        ((state, details),) = container["state"].items()
        yield f"trainer={state}({details.get('exitCode', details.get('reason', ''))})"
    for field in ("phase", "reason", "reruns", "objectiveValue", "trials", "suggestionCount"):
        if status.get(field):
            yield f"{field}={status[field]}"
    if records := status.get("suggestions"):
        yield f"records={','.join(record['name'] for record in records)}"
    if best := status.get("currentOptimalTrial"):
        yield f"best={best['bestTrialName']}"
