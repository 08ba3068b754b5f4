"""Guesses the range to try for a flag, from its name and its present value."""

import re
from dataclasses import dataclass
from decimal import Decimal

_INTEGER = re.compile(r"[-+]?\d+")


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


# A search would find a lucky seed, and that the longest run is the best.
_BOOKKEEPING = _words(
    "seed seeds state port rank device devices cuda gpu gpus cpu cpus tpu worker workers threads "
    "jobs nproc nnodes nodes processes world machines verbose verbosity log logging print save "
    "eval checkpoint ckpt interval freq frequency every timeout version id index idx fold folds "
    "cv split class classes labels vocab precision resume start test val valid validation "
    "year date dir path file name output out j"
)
# As in lora_rank, hidden_state and min_samples_split.
_OF_THE_MODEL = _words("lora hidden min")
_DURATION = _words(
    "epoch epochs step steps iter iters iterations round rounds timesteps episodes patience"
)
_PART_OF_A_RUN = _words("warmup accumulation accum decay size")
_LEARNING_RATES = _words("lr learning eta")
_RATES = _LEARNING_RATES | _words("eps epsilon tol wd l1 l2 reg lambda c")
_NEAR_ONE = _words("momentum beta beta1 beta2 gamma discount rho ema decay lambda")
_DROPOUTS = _words("dropout drop smoothing")
_FRACTIONS = _words("p prob probability ratio fraction frac subsample colsample threshold")
_COUNTS = _words("layers layer depth blocks heads batch bs size units dim num n k width")
# Any other switch may be one that the run needs, such as --do_eval or --cuda.
_MODEL_SWITCHES = re.compile(
    r"aug(ment\w*)?|mixup|cutmix|flip|shuffle|nesterov|amsgrad|ema|swa|cosine|warmup|bias|bn"
    r"|(batch|layer)?norm|normali[sz]e|dropout|residual|bidirectional|attention|pretrained|tied"
)
_OF_A_RUN = _BOOKKEEPING | _words("flash debug plot show only")
_MAX_MAGNITUDE = 10**12


@dataclass(frozen=True)
class Range:
    parameter_type: str
    # The fields of feasibleSpace.
    space: dict[str, str | list[str]]


def words_in(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+\d*|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def is_model_switch(name: str) -> bool:
    """Return whether a switch of this name changes the model, and so is worth trying both ways."""
    own = words_in(name.rpartition(".")[2])
    return any(map(_MODEL_SWITCHES.fullmatch, own)) and not words_in(name) & _OF_A_RUN


def guess_range(name: str, written: str) -> Range | str:
    """Return the range to try, or else a phrase that says why the flag is not tuned."""
    words = words_in(name)
    value, is_int = Decimal(written), bool(_INTEGER.fullmatch(written))
    is_rate = bool(words & _RATES) or {"weight", "decay"} <= words
    # log_std_init and start_lr are no bookkeeping, but test_size is.
    is_of_the_model = words & _OF_THE_MODEL or {"train", "batch"} <= words
    is_bookkeeping = words & _BOOKKEEPING and not is_of_the_model
    if is_bookkeeping and (is_int or words & {"split", "size", "version", "frac"}):
        return "is not about the model"
    if words & _DURATION and (is_int or value >= 1) and not words & _PART_OF_A_RUN:
        return "sets how long a trial runs"
    if value and not Decimal("1e-30") < abs(value) < _MAX_MAGNITUDE:
        return "is too far from 1 to guess a range for"
    is_continuous = is_rate or words & (_NEAR_ONE | _DROPOUTS | _FRACTIONS)
    if is_int and (value > 1 or not is_continuous):
        return _integer_range(words, int(value))
    if value < 0:
        return _double(value * 2, value / 2)
    if value <= 1 and (fraction := _fraction_range(words, value, is_rate=is_rate)):
        return fraction
    if words & _LEARNING_RATES and 0 < value < 1:
        return _logarithmic(value / 10, min(value * 10, Decimal(1)))
    if is_rate or 0 < value < Decimal("0.05"):
        return _logarithmic(value / 10, value * 10) if value else _double(value, Decimal("0.01"))
    if value < 1:
        # It may well be a probability.
        return _double(value / 2, min(value * 2, (value + 1) / 2) or Decimal("0.5"))
    return _logarithmic(value / 3, value * 3)


def _integer_range(words: set[str], value: int) -> Range | str:
    if value < 1 or (value == 1 and not words & _COUNTS):
        return "looks like a switch"
    if "kernel" in words and value % 2:
        return Range("int", {"min": str(max(value - 2, 1)), "max": str(value + 2), "step": "2"})
    # Widths must often be multiples of one another, which halving and doubling keep.
    if (value >= 16 and value % 8 == 0) or ("heads" in words and value % 2 == 0):
        return Range("discrete", {"list": [str(value // 2), str(value), str(value * 2)]})
    return Range("int", {"min": str(max(value // 2, 1)), "max": str(max(value * 2, 3))})


def _fraction_range(words: set[str], value: Decimal, *, is_rate: bool) -> Range | None:
    """Return a range within 0 to 1, if the flag's words say that it cannot pass 1."""
    if words & _DROPOUTS:
        return _double(Decimal(0), max(Decimal("0.5"), value))
    if words & _NEAR_ONE and value >= Decimal("0.5") and "weight" not in words:
        gap = 1 - value or Decimal("0.02")
        return _double(max(1 - gap * 5, value / 2), max(1 - gap / 5, value))
    if "momentum" in words and not value:
        return _double(value, Decimal("0.9"))
    if words & _FRACTIONS and not (is_rate and value < Decimal("0.05")):
        return _double(value / 2, min(value * 2, Decimal(1)) or Decimal("0.5"))
    return None


def _double(low: Decimal, high: Decimal) -> Range:
    # With all their digits, as the present value may be one of the two.
    ends = {"min": low, "max": high}
    return Range("double", {key: repr(float(end)).removesuffix(".0") for key, end in ends.items()})


def _logarithmic(low: Decimal, high: Decimal) -> Range:
    rounded = _double(Decimal(f"{low:.2g}"), Decimal(f"{high:.2g}"))
    return Range("double", {**rounded.space, "distribution": "logUniform"})
