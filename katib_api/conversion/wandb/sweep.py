"""Converts a W&B sweep to an Experiment, and records what it could not carry over."""

import math
import re
from collections import Counter
from typing import Any
from unicodedata import normalize

from katib_api.conversion._record import Converted, Record
from katib_api.conversion.wandb.command import container_for
from katib_api.conversion.wandb.parameters import Entry, convert_parameters
from katib_api.models import labels
from katib_api.models.kinds import EXPERIMENT, JOB, Object
from katib_api.models.problems import Problem, choose_from, nearest, quote
from katib_api.models.values import as_number

_ALGORITHMS = {"bayes": "auto", "random": "random", "grid": "grid", "custom": "auto"}
_GOALS = ("minimize", "maximize")
_USED = (
    *("apiVersion", "kind", "name", "program", "command", "method", "metric", "metrics"),
    *("parameters", "run_cap", "early_terminate", "entity", "project", "image_uri"),
)
_LEFT_OUT = {
    "description": "Keep it as a comment.",
    "controller": "pykatib chooses the values itself.",
    "scheduler": "The algorithm is auto. For another, see `spec.algorithm`.",
    "job": "Set the container's image and command instead.",
}
_USUAL_TRIALS = 20
_USUAL_ETA = 3


def convert_sweep(sweep: Object, file_stem: str) -> Converted:
    """Return the Experiment, which is named after the file unless the sweep has a name."""
    record = Record()
    for key in (key for key in sweep if key not in _USED):
        meant = nearest(key, _USED)
        unknown = f"Did you mean {quote(meant)}?" if meant else "It is no key of a sweep."
        _left_out(record, key, _LEFT_OUT.get(key, unknown))
    algorithm, objective = _algorithm(sweep, record), _objective(sweep, record)
    is_grid = algorithm == "grid"
    own = record.under("parameters")
    entries = list(convert_parameters(sweep.get("parameters"), own, is_grid=is_grid))
    searched = [entry for entry in entries if entry.parameter]
    _check_names(entries, searched, own)
    metrics = [strategy["name"] for strategy in objective["metricStrategies"]]
    pod = {"restartPolicy": "Never", "containers": [container_for(sweep, entries, metrics, record)]}
    job = {"backoffLimit": 0, "template": {"spec": pod}}
    spec = {
        "objective": objective,
        "algorithm": {"algorithmName": algorithm},
        **_early_stopping(sweep.get("early_terminate"), record.under("early_terminate")),
        **_budget(sweep, record, is_grid=is_grid),
        # As under one agent.
        "parallelTrialCount": 1,
        "resumePolicy": "LongRunning",
        "parameters": [entry.parameter for entry in searched],
        "trialTemplate": {
            "commandMode": "exact",
            "trialParameters": [{"name": e.name, "reference": e.name} for e in searched],
            "trialSpec": {"apiVersion": JOB.api_version, "kind": JOB.name, "spec": job},
        },
    }
    name = _as_name(str(sweep.get("name") or "")) or _as_name(file_stem)
    metadata: Object = {"name": name if name[:1].isalpha() else f"sweep-{name}".rstrip("-")}
    if in_python := [entry.name for entry in searched if entry.is_literal]:
        metadata["annotations"] = {labels.PYTHON_LISTS: ",".join(in_python)}
    kind = {"apiVersion": EXPERIMENT.api_version, "kind": EXPERIMENT.name}
    return record.result({**kind, "metadata": metadata, "spec": spec})


def _as_name(text: str) -> str:
    plain = normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", plain.lower())[:40].strip("-")


def _left_out(record: Record, key: str, fix: str) -> None:
    record.report(Problem((key,), "is not carried over", fix, "warning"))


def _check_names(entries: list[Entry], searched: list[Entry], record: Record) -> None:
    if entries and not searched:
        record.report(Problem((), "has nothing to search", "Give one several values, or a range."))
    for name, count in Counter(entry.name for entry in searched).items():
        if count > 1:
            record.report(Problem((), f"has {quote(name)} both nested and not", "Rename one."))


def _algorithm(sweep: Object, record: Record) -> str:
    method = sweep.get("method")
    if isinstance(method, str) and method in _ALGORITHMS:
        return _ALGORITHMS[method]
    message = "is missing" if method is None else f"{quote(method)} is not a method of W&B"
    record.report(Problem(("method",), message, choose_from(method, _ALGORITHMS)))
    return ""


def _objective(sweep: Object, record: Record) -> Object:
    several = sweep.get("metrics")
    if isinstance(several, list) and several:
        aims = [_aim(metric, record.under("metrics", i)) for i, metric in enumerate(several)]
        for index, aim in enumerate(aims):
            if aim.pop("goal", None) is not None:
                _left_out(record.under("metrics", index), "target", "A front has no goal.")
    else:
        aims = [_aim(sweep.get("metric"), record.under("metric"))]
    return {
        **aims[0],
        **({"additionalObjectives": aims[1:]} if aims[1:] else {}),
        # W&B ranks runs by their summaries, which hold the last value that was logged.
        "metricStrategies": [{"name": a["objectiveMetricName"], "value": "latest"} for a in aims],
    }


def _aim(metric: Any, record: Record) -> Object:
    if not (isinstance(metric, dict) and metric.get("name")):
        fix = "An Experiment needs one. Write `metric: {name: val_loss, goal: minimize}`."
        record.report(Problem((), "is missing, or has no name", fix))
        return {"objectiveMetricName": ""}
    goal = metric.get("goal")
    if goal is None:
        fix = "If higher is better, write `goal: maximize`."
        record.report(Problem(("goal",), "is missing, so it is minimize", fix, "warning"))
    elif goal not in _GOALS:
        record.report(Problem(("goal",), f"{quote(goal)} is no goal", choose_from(goal, _GOALS)))
    for key in (key for key in metric if key not in ("name", "goal", "target")):
        is_impute = key.startswith("impute")
        fix = "A trial that fails has no result." if is_impute else "Use name, goal and target."
        _left_out(record, key, fix)
    aim = {"type": goal or "minimize", "objectiveMetricName": str(metric["name"])}
    return aim | ({"goal": metric["target"]} if metric.get("target") is not None else {})


def _budget(sweep: Object, record: Record, *, is_grid: bool) -> Object:
    cap = sweep.get("run_cap")
    if cap is None and not is_grid:
        message = f"is not set, and {_USUAL_TRIALS} trials are run in place of an endless sweep"
        record.report(Problem(("run_cap",), message, "Raise maxTrialCount for more.", "warning"))
        return {"maxTrialCount": _USUAL_TRIALS}
    is_quoted = isinstance(cap, str) and cap.isdecimal()
    return {} if cap is None else {"maxTrialCount": int(cap) if is_quoted else cap}


def _early_stopping(given: Any, record: Record) -> Object:
    """Return `asha` with the first of W&B's brackets as its first rung."""
    if given is None:
        return {}
    if not isinstance(given, dict) or given.get("type") != "hyperband":
        record.report(Problem(("type",), "is not hyperband", "Write that, or remove the block."))
        return {}
    numbers = {key: as_number(str(value)) or 0 for key, value in given.items()}
    eta = numbers.get("eta", _USUAL_ETA)
    first, last, brackets = (numbers.get(key, 0) for key in ("min_iter", "max_iter", "s"))
    if eta > 1 and last >= eta and brackets >= 1:
        # W&B counts back from max_iter, also if there is a min_iter.
        first = last / eta ** min(int(brackets), int(math.log(last, eta) + 1e-9))
    if eta <= 1 or first < 1:
        fix = "Give min_iter, or max_iter and s, and an eta above 1."
        record.report(Problem((), "has no step at which to stop a run", fix))
        return {}
    factor = max(round(eta), 2)
    if factor != eta:
        message = f"{eta:g} is not whole, so it becomes {factor}"
        record.report(Problem(("eta",), message, "Check reduction_factor.", "warning"))
    for key in (key for key in given if key not in ("type", "min_iter", "max_iter", "s", "eta")):
        _left_out(record, key, "asha judges a trial once at each rung.")
    settings = {"min_resource": int(first), "reduction_factor": factor}
    listed = [{"name": name, "value": str(value)} for name, value in settings.items()]
    return {"earlyStopping": {"algorithmName": "asha", "algorithmSettings": listed}}
