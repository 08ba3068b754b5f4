"""The values of one parameter: how they are counted, drawn, formatted and parsed.

Algorithms never see a type, a step or a distribution. They see each value's *quantile*, from 0
to 1, under the parameter's distribution, so those mean the same in all of them.
"""

import math
import struct
from abc import ABC, abstractmethod
from bisect import bisect
from decimal import MAX_PREC, Context, Decimal
from statistics import NormalDist
from typing import NamedTuple

from katib_api.models.experiment import Parameter
from katib_api.models.values import as_number, format_float

_EXACT = Context(prec=MAX_PREC)
_HALF = Decimal("0.5")

# On a range's scale of 0 to 1, the bounds lie three standard deviations from the middle.
_NORMAL = NormalDist(0.5, 1 / 6)
_NORMAL_TAIL = _NORMAL.cdf(0)
_NORMAL_MASS = 1 - 2 * _NORMAL_TAIL

_DIGITS_WITHIN_RANGE = 7


class Match(NamedTuple):
    """The index of the value nearest to a text, and whether the text is exactly that value."""

    position: int
    exact: bool


class Location(NamedTuple):
    """The index of the value nearest to a text, and its quantile: past 0 or 1 if out of range."""

    position: int
    quantile: float


class Dimension(ABC):
    """A parameter's values, each known by its index from 0 to `size` - 1."""

    size: int
    # Whether neighbouring indices are similar values.
    ordered: bool = True

    @abstractmethod
    def format(self, index: int) -> str: ...

    @abstractmethod
    def read(self, text: str) -> Match | None: ...

    @abstractmethod
    def quantile(self, index: int) -> float: ...

    @abstractmethod
    def at_quantile(self, quantile: float) -> int: ...

    def locate(self, text: str) -> Location | None:
        """Return where a value of another space lies, or None if it is nothing like these."""
        match = self.read(text)
        return match and Location(match.position, self.quantile(match.position))

    def perturbed(self, index: int, factor: float) -> int:
        """Return the index nearest to the value times `factor`, or else the next on that side."""
        value = float(self.format(index))
        scaled = format(value * factor, f".{_DIGITS_WITHIN_RANGE}g")
        match = self.read(scaled)
        if match and match.position != index:
            return match.position
        return self._neighbour(index, up=(factor > 1) == (value >= 0))

    def _neighbour(self, index: int, up: bool) -> int:
        return min(index + 1, self.size - 1) if up else max(index - 1, 0)


def make_dimension(parameter: Parameter, orders_numbers: bool = False) -> Dimension:
    """Return the dimension of a parameter in which `check_parameters` found no error.

    With `orders_numbers`, a categorical list of numbers is ordered as a discrete one is.
    """
    space, kind = parameter.feasible_space, parameter.parameter_type
    if kind in ("discrete", "categorical"):
        return _Listed(space.values or [], by_number=orders_numbers or kind == "discrete")
    assert space.min is not None and space.max is not None
    if kind == "double" and space.step is None and float(space.min) < float(space.max):
        return _Continuous(float(space.min), float(space.max), space.distribution)
    low, high, step = Decimal(space.min), Decimal(space.max), Decimal(space.step or 1)
    return _Stepped(low, high, step, space.distribution, whole=kind == "int")


class _Distribution:
    """Converts between quantiles and the numbers from `low` to `high`."""

    def __init__(self, low: float, high: float, name: str) -> None:
        self.low, self.high = low, high
        self._is_log = name in ("logUniform", "logNormal")
        self._is_normal = name in ("normal", "logNormal")

    def number(self, quantile: float) -> float:
        share = quantile
        if self._is_normal:
            share = _NORMAL.inv_cdf(_NORMAL_TAIL + quantile * _NORMAL_MASS)
        share = min(max(share, 0), 1)
        low, high = self._scaled(self.low), self._scaled(self.high)
        scaled = low * (1 - share) + high * share
        return math.exp(min(scaled, high)) if self._is_log else scaled

    def quantile(self, number: float) -> float:
        low, high = self._scaled(self.low), self._scaled(self.high)
        share = (self._scaled(number) - low) / (high - low) if low < high else 0.5
        if self._is_normal:
            share = (_NORMAL.cdf(share) - _NORMAL_TAIL) / _NORMAL_MASS
        return min(max(share, 0), 1)

    def extended_quantile(self, number: float) -> float:
        """Return the quantile, which outside the range goes on by 1 for each range's width."""
        if self._is_log and number <= 0:
            return -math.inf
        low, high = self._scaled(self.low), self._scaled(self.high)
        if self.low <= number <= self.high or low == high:
            return self.quantile(number)
        return (self._scaled(number) - low) / (high - low)

    def _scaled(self, number: float) -> float:
        return math.log(number) if self._is_log else number


class _Listed(Dimension):
    def __init__(self, values: list[str], by_number: bool) -> None:
        self._values = list(dict.fromkeys(values))
        self.ordered = by_number and all(as_number(value) is not None for value in values)
        if self.ordered:
            self._values.sort(key=float)
        self.size = len(self._values)
        self._by_text = {value: index for index, value in enumerate(self._values)}
        self._by_number = {as_number(value): index for value, index in self._by_text.items()}
        self._by_number.pop(None, None)

    def format(self, index: int) -> str:
        return self._values[index]

    def read(self, text: str) -> Match | None:
        index = self._by_text.get(text)
        if index is None:
            index = self._by_number.get(as_number(text))
        return None if index is None else Match(index, exact=True)

    def quantile(self, index: int) -> float:
        return (index + 0.5) / self.size

    def at_quantile(self, quantile: float) -> int:
        return min(int(quantile * self.size), self.size - 1)

    def locate(self, text: str) -> Location | None:
        listed, number = super().locate(text), as_number(text)
        if listed or number is None or not self.ordered or self.size == 1:
            return listed
        # In line with the two values that it is between, or the two at that end.
        upper = min(max(bisect(self._values, number, key=float), 1), self.size - 1)
        low, high = map(float, self._values[upper - 1 : upper + 1])
        share = (number / 2 - low / 2) / (high / 2 - low / 2 or 1)
        return Location(upper - (share < 0.5), self.quantile(upper - 1) + share / self.size)

    def perturbed(self, index: int, factor: float) -> int:
        return self._neighbour(index, up=factor > 1)


class _Range(Dimension):
    _distribution: _Distribution

    def locate(self, text: str) -> Location | None:
        match = self.read(text)
        return match and Location(match.position, self._distribution.extended_quantile(float(text)))


class _Stepped(_Range):
    """`low`, `low` + `step`, and so on, in decimal arithmetic so that 0.1 + 0.2 is 0.3."""

    def __init__(
        self, low: Decimal, high: Decimal, step: Decimal, distribution: str, whole: bool
    ) -> None:
        self._low, self._step, self._whole = low, step, whole
        self.size = max(int(_EXACT.divide_int(_EXACT.subtract(high, low), step)), 0) + 1
        # A value is drawn whenever a number within half a step of it is, the two ends included.
        start, end = low - step / 2, self._value(self.size - 1) + step / 2
        if distribution.startswith("log"):
            start = max(start, low / 2)
        self._distribution = _Distribution(_finite(start), _finite(end), distribution)
        # Exact arithmetic is slow, and a long history has the same few texts again and again.
        self._matches: dict[str, Match | None] = {}

    def format(self, index: int) -> str:
        value = self._value(index)
        if self._whole:
            return str(int(value))
        shortest = format_float(float(value))
        return shortest if Decimal(shortest) == value else str(_EXACT.normalize(value))

    def read(self, text: str) -> Match | None:
        if text not in self._matches:
            self._matches[text] = self._read(text)
        return self._matches[text]

    def _read(self, text: str) -> Match | None:
        number = as_number(text)
        if number is None:
            return None
        # A text such as 1e-999999999 would take as many digits to subtract exactly.
        index = self._nearest(Decimal(text) if number else Decimal(0))
        # Others add steps up in doubles, and so write 0.3 as 0.30000000000000004.
        rounding = float(self._step) * 1e-6
        return Match(index, abs(float(self._value(index)) - number) <= rounding)

    def quantile(self, index: int) -> float:
        return self._distribution.quantile(float(self._value(index)))

    def at_quantile(self, quantile: float) -> int:
        return self._nearest(Decimal(self._distribution.number(quantile)))

    def _value(self, index: int) -> Decimal:
        return _EXACT.fma(self._step, index, self._low)

    def _nearest(self, number: Decimal) -> int:
        offset = _EXACT.fma(self._step, _HALF, _EXACT.subtract(number, self._low))
        return min(max(int(_EXACT.divide_int(offset, self._step)), 0), self.size - 1)


class _Continuous(_Range):
    """Every double in a range. Counting them leaves no infinite space to treat apart."""

    def __init__(self, low: float, high: float, distribution: str) -> None:
        self._low, self._high = low, high
        self._first = _rank(low)
        self.size = _rank(high) - self._first + 1
        self._distribution = _Distribution(low, high, distribution)
        # People read the drawn values, so they are cut short, after the digits that all share.
        shared_digits = int(math.log10(max(abs(low), abs(high)) / (high - low)))
        self._format = f".{_DIGITS_WITHIN_RANGE + shared_digits}g"

    def format(self, index: int) -> str:
        return format_float(self._value(index))

    def read(self, text: str) -> Match | None:
        number = as_number(text)
        if number is None:
            return None
        if self._low <= number <= self._high:
            return Match(_rank(number) - self._first, True)
        return Match(self._nearest(number), False)

    def quantile(self, index: int) -> float:
        return self._distribution.quantile(self._value(index))

    def at_quantile(self, quantile: float) -> int:
        return self._nearest(float(format(self._distribution.number(quantile), self._format)))

    def _value(self, index: int) -> float:
        return _double(self._first + index)

    def _nearest(self, number: float) -> int:
        return _rank(min(max(number, self._low), self._high)) - self._first


def _rank(double: float) -> int:
    """Return how many doubles from zero this one is. IEEE 754 orders magnitudes as their bits."""
    magnitude = int.from_bytes(struct.pack(">d", abs(double)))
    return -magnitude if double < 0 else magnitude


def _double(rank: int) -> float:
    return math.copysign(struct.unpack(">d", abs(rank).to_bytes(8))[0], rank)


def _finite(number: Decimal) -> float:
    """Return the nearest double that is finite, and is zero only if `number` is."""
    magnitude = min(max(abs(float(number)), math.ulp(0)), math.nextafter(math.inf, 0))
    return math.copysign(magnitude, number) if number else 0.0
