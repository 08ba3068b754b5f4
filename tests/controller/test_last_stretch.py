"""Which trials get the slots shortly before an Experiment's deadline."""

from datetime import UTC, datetime

import pytest

from katib_api.rpc.search_pb2 import TrialForecast
from katib_controller.curves.curve import TrialCurve
from katib_controller.curves.store import History
from katib_controller.early_stopping.last_stretch import LastStretch
from katib_controller.early_stopping.verdicts import plan
from tests.controller.test_curves import trial

NOW = datetime(2024, 1, 31, tzinfo=UTC)
# A full training takes 10 s for each of its 50 steps.
FULL = "Succeeded", 50, 501


def history(**trials):
    """Each trial is a state, its steps, and the seconds that they took."""
    states = [
        trial(name, state, earlierRunSeconds=seconds, pause={"step": steps * (state == "Paused")})
        for name, (state, steps, seconds) in trials.items()
    ]
    curves = {name: TrialCurve({steps: 1.0}) for name, (_, steps, _) in trials.items()}
    return History(states, curves, None)


@pytest.mark.parametrize(
    ("others", "left", "late"),
    [
        ({}, 100, None),
        ({"full": FULL}, 700, None),
        ({"full": FULL}, 600, []),
        ({"full": FULL}, 350, ["early", "slow start"]),
        ({"full": FULL}, 50, ["early", "fast", "half", "slow start"]),
        ({"full": FULL, "short": ("Succeeded", 30, 301)}, 350, []),
    ],
)
def test_when_it_begins_and_which_trials_cannot_finish(others, left, late):
    unfinished = {
        "half": ("Paused", 25, 251),
        "early": ("Running", 4, 41),
        "fast": ("Running", 4, 9),
        "slow start": ("Paused", 4, 200),
    }

    stretch = LastStretch.of(history(**unfinished, **others), left, NOW)

    assert (stretch and sorted(stretch.late)) == late


@pytest.mark.parametrize(
    ("slots", "is_closing", "expected"),
    [
        (5, False, "PROMOTE best, PROMOTE third, STOP_PAUSED poor"),
        (4, False, "PROMOTE best, PROMOTE third, PAUSE later, STOP_PAUSED poor"),
        (2, False, "PROMOTE best, PROMOTE third, PAUSE later, PAUSE late, STOP_PAUSED poor"),
        (
            1,
            False,
            "PROMOTE best, PROMOTE third, PAUSE second, PAUSE later, PAUSE late, STOP_PAUSED poor",
        ),
        (3, True, "PROMOTE best, PAUSE second, STOP_PAUSED poor, STOP_PAUSED left"),
    ],
)
def test_slots_go_to_the_most_promising_trials_that_can_finish(slots, is_closing, expected):
    known = history(
        full=FULL,
        best=("Paused", 30, 301),
        second=("Running", 30, 301),
        third=("Paused", 25, 251),
        poor=("Paused", 30, 301),
        late=("Running", 8, 81),
        later=("Running", 4, 41),
        left=("Paused", 4, 41),
    )
    verdicts = {"best": "CONTINUE", "second": "PAUSE", "third": "PAUSE", "poor": "STOP"}
    forecasts = [TrialForecast(trial=name, verdict=verdict) for name, verdict in verdicts.items()]

    amended = LastStretch.of(known, 300, NOW).amend(forecasts, known, slots, is_closing=is_closing)

    actions = plan(amended, known, can_pause=True)
    assert ", ".join(f"{one.change.name} {one.trial.name}" for one in actions) == expected
