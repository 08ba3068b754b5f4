"""What the views say about noise: how sure the best's estimate is, or that it may be luck."""

import math

from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.repeats import Estimate
from katib_api.results.fields import objective_of

_FIX = (
    "Under a built-in algorithm, objective.noisy: true (--noisy, or noisy=True in Python) runs "
    "them if you allow more trials."
)


def estimate_of(experiment: Object) -> Estimate | None:
    """Return the best point's estimate, which only a noisy objective has."""
    return parse_lenient(Estimate, _of_best(experiment, "estimate"))


def format_mean(estimate: Estimate, mean: float | None = None) -> str:
    """Return the estimate's mean, or another, without the digits that its error makes void."""
    mean, error = estimate.mean if mean is None else mean, estimate.standard_error
    if not error:
        return repr(mean)
    return repr(round(mean, 2 - math.floor(math.log10(error))))


def with_error(estimate: Estimate) -> str:
    """Return the mean with its standard error, as in "0.2341 ± 0.0031"."""
    error = estimate.standard_error
    return format_mean(estimate) + ("" if error is None else f" ± {error:.2g}")


def in_brief(estimate: Estimate) -> str:
    """Return the mean, its error and its count, as in "0.2341 ± 0.0031 (mean of 4 trials)"."""
    source = "1 trial" if estimate.count == 1 else f"mean of {estimate.count} trials"
    return f"{with_error(estimate)} ({source})"


def describe_best(experiment: Object) -> str:
    """Return the best's estimate and the remark on noise, for below a table of trials."""
    estimate, name = estimate_of(experiment), objective_of(experiment).objective_metric_name
    figures = f"The best values give {name} = {in_brief(estimate)}. " if estimate else ""
    return figures + describe_noise(experiment)


def luck_of(experiment: Object) -> str:
    """Return why the best may be luck, which is said only of an objective without `noisy`."""
    return str(_of_best(experiment, "luck") or "")


def describe_noise(experiment: Object) -> str:
    """Return the remark that goes beside the best: on its estimate, or on its luck. May be ""."""
    if (estimate := estimate_of(experiment)) is None:
        return luck_of(experiment)
    sentences = []
    if estimate.count == 1:
        sentences.append("No repeat has confirmed this result, so it may be lucky.")
    elif estimate.standard_error == 0:
        sentences.append(
            f"All {estimate.count} gave the same result. If the trainer fixes its seed, have it "
            "read KATIB_TRIAL_SEED instead."
        )
    else:
        sentences.append("The ± is the standard error.")
        if (repeats := estimate.mean_of_repeats) is not None:
            sentences.append(
                "These values were chosen for doing well, which flatters the mean: their repeats "
                f"alone gave {format_mean(estimate, repeats)}."
            )
    if estimate.failed:
        constraint = " or broke a constraint" if objective_of(experiment).constraints else ""
        sentences.append(f"{estimate.failed} more with these values failed{constraint}.")
    return " ".join(sentences)


def describe_luck(noise: float, rivals: int, *, is_measured: bool) -> str:
    """Return the warning for a best that is within the noise of other trials' results."""
    values, remedy = "the same", "Repeats of the leaders would settle it."
    if not is_measured:
        values = "similar"
        remedy = "That is either noise or a rugged objective, and only repeats can tell which."
    others = "1 other result is" if rivals == 1 else f"{rivals} other results are"
    return (
        f"The best may be a matter of luck: trials with {values} values differ by about "
        f"±{noise:.2g}, and {others} within twice that. {remedy} {_FIX}"
    )


def _of_best(experiment: Object, field: str) -> object:
    return value_at(experiment, "status", "currentOptimalTrial", field)
