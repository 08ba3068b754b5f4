"""HEBO with its defaults. It has no conditions, so every parameter always gets a value."""

import contextlib
import io
import random
import sys
import warnings
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from hebo.acq_optimizers import evolution_optimizer
from hebo.design_space.design_space import DesignSpace
from hebo.optimizers.hebo import HEBO
from pymoo.optimize import minimize

from benchmarks.search.parameters import Choice, Float, Int, Space, Values

# Its fit is stochastic, and can diverge. HEBO then prints one of these and picks at random, which
# would flatter us, so it gets another attempt.
_SIGNS_OF_FAILURE = ("give up fitting GP", "output random predictions")
_ATTEMPTS = 10


class Hebo:
    def __init__(self, parameters: Space, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        space = DesignSpace().parse([_entry(*parameter) for parameter in parameters.items()])
        self._search = HEBO(space, scramble_seed=seed)
        self._points: list[Values] = []

    def ask(self, count: int) -> list[Values]:
        for _ in range(_ATTEMPTS):
            with (
                contextlib.redirect_stdout(io.StringIO()) as printed,
                warnings.catch_warnings(action="ignore"),
                # The pymoo that HEBO was written for drew from the global generator.
                patch.object(
                    evolution_optimizer, "minimize", partial(minimize, seed=random.getrandbits(32))
                ),
            ):
                points: list[Values] = self._search.suggest(count).to_dict("records")
            if not any(sign in printed.getvalue() for sign in _SIGNS_OF_FAILURE):
                self._points += points
                return points
            print("HEBO's fit diverged. Asking again.", file=sys.stderr)
        raise RuntimeError("HEBO cannot fit its model with the libraries that are installed.")

    def tell(self, number: int, loss: float) -> None:
        point = pd.DataFrame([self._points[number]])
        self._search.observe(point, np.array([[loss]]))


def _entry(name: str, values: Choice | Float | Int) -> dict[str, Any]:
    if isinstance(values, Choice):
        return {"name": name, "type": "cat", "categories": list(values.choices)}
    linear, logarithmic = ("int", "pow_int") if isinstance(values, Int) else ("num", "pow")
    kind = logarithmic if values.log else linear
    return {"name": name, "type": kind, "lb": values.low, "ub": values.high}
