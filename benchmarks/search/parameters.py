"""Search spaces, in Optuna's terms."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

Choice = CategoricalDistribution
Float = FloatDistribution
Int = IntDistribution
Space = dict[str, Choice | Float | Int]
Values = Mapping[str, Any]
