"""Restores PyTorch's optimizers and schedulers without overriding new hyperparameters.

Their saved state includes the learning rate, and the length of the schedule.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from typing import Any


class Hyperparameters:
    """The settings of optimizers and schedulers as the trainer has made them, before a restore."""

    def __init__(self, optimizers: Sequence[Any], schedulers: Sequence[Any], length: Any) -> None:
        """`length` is that of the training, on which a schedule's own function may depend."""
        self._optimizers, self._schedulers = optimizers, schedulers
        self._groups = [
            copy.deepcopy({key: value for key, value in group.items() if key != "params"})
            for optimizer in optimizers
            for group in optimizer.param_groups
        ]
        self._states = [copy.deepcopy(scheduler.state_dict()) for scheduler in schedulers]
        is_scheduled = not all(map(_follows_a_metric, schedulers))
        # Equal in two runs that can share all of their state.
        self.summary = _plain([self._groups, self._states, length if is_scheduled else None])

    def reapply(self, *, from_the_start: bool) -> None:
        """Put these settings back, and take each schedule to the step that was restored."""
        steps = [getattr(scheduler, "last_epoch", 0) for scheduler in self._schedulers]
        groups = (group for optimizer in self._optimizers for group in optimizer.param_groups)
        for group, settings in zip(groups, self._groups):
            group.update(settings)
        for scheduler, state, step in zip(self._schedulers, self._states, steps):
            scheduler.load_state_dict(state)
            if not (from_the_start or _follows_a_metric(scheduler)):
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # That the optimizer has made no step yet.
                    for _ in range(step - getattr(scheduler, "last_epoch", 0)):
                        scheduler.step()


def _follows_a_metric(scheduler: Any) -> bool:
    return hasattr(scheduler, "patience")


def _plain(value: Any) -> Any:
    """Return a value without the objects in it, which differ from one process to the next."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if isinstance(value, (int, float, str)) else None
