"""What an optimizer is raced on."""

from collections.abc import Callable
from types import MappingProxyType
from typing import NamedTuple

from benchmarks.search.parameters import Conditions, OrderedSpace, Values


class Task(NamedTuple):
    name: str
    parameters: OrderedSpace
    # Free of noise. An accuracy is negated, and in percent.
    loss: Callable[[Values], float]
    least_loss: Callable[[], float]
    conditions: Conditions = MappingProxyType({})
