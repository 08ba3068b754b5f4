"""Which curves the algorithms are sent, and what the controller makes of `auto`'s verdicts."""

import math

import pytest

from katib_api.algorithms.early_stopping import AshaSettings
from katib_api.algorithms.learning_curve import rungs
from katib_api.metrics.milestones import passes_milestone
from katib_api.models import labels
from katib_api.models.tuning import Objective
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import TrialState
from katib_api.rpc.search_pb2 import TrialForecast
from katib_controller.curves import store
from katib_controller.curves.curve import (
    Curve,
    TrialCurve,
    changed_curves,
    comparable,
    may_have_curve,
)
from katib_controller.curves.store import History
from katib_controller.early_stopping.verdicts import is_judged, is_outdated, plan, progress
from tests.collector.attempt_builders import attempt
from tests.controller.builders import stored

LOSS = Objective(type="minimize", objective_metric_name="loss")
KEEPS_ITS_BEST = Objective.model_validate(
    LOSS.to_json() | {"metricStrategies": [{"name": "loss", "value": "min"}]}
)


def trial(name, state="Running", *, spec=None, label=None, **status):
    obj = stored({"spec": spec or {}}, name)
    obj["metadata"]["labels"] = label or {}
    conditions = [{"type": state, "status": "True"}]
    return TrialState.of(obj | {"status": {"conditions": conditions, **status}})


def paused(name, step=2, **fields):
    return trial(name, "Paused", pause={"step": step, **fields})


def curve(form, *values, objective=LOSS, keeps_latest=False):
    read = attempt("\n".join(map(form.format, values)), metrics=["loss"])
    read.series[0].keeps_latest = keeps_latest
    return Curve.of([read], values, objective)


def history(*trials, steps=2, final=None, baseline=None):
    curves = {one.name: TrialCurve({steps: 1.0}) for one in trials}
    return History(list(trials), curves, final, baseline)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ((7, 3, 5, 4, 2, 9, 1), {}, "{1: 7, 2: 3, 3: 3, 4: 3, 6: 2, 7: 1}"),
        ((7, 3, 5), {"keeps_latest": True}, "{1: 7, 2: 3, 3: 5}"),
        ((7, 3, 5), {"keeps_latest": True, "objective": KEEPS_ITS_BEST}, "{1: 7, 2: 3, 3: 3}"),
        ((7, math.nan, 5, math.inf), {}, "{1: 7, 2: nan, 3: 5, 4: nan}"),
        ((7, math.nan), {"objective": KEEPS_ITS_BEST}, "{1: 7, 2: 7}"),
    ],
)
def test_each_step_has_the_score_that_the_trial_would_end_with(values, options, expected):
    assert str(curve("loss={}", *values, **options).scores) == expected


@pytest.mark.parametrize(
    ("running", "succeeded", "expected"),
    [
        (["loss={}", "loss={}"], None, "01"),
        (["loss={}", "val loss={}"], None, "1"),
        (["train loss={}"], None, ""),
        (["loss: {}"], None, ""),
        (["loss: {}"], "loss: {}", "0s"),
        (["loss={}", "val loss={}"], "val loss={}", "1s"),
        (["val loss={}%"], "val loss={}", "s"),
    ],
)
def test_only_curves_of_the_series_that_will_count_are_compared(running, succeeded, expected):
    curves = [(trial(str(number)), curve(form, 2, 1)) for number, form in enumerate(running)]
    final = succeeded and curve(succeeded, 2, 1)
    curves += [(trial("s", "Succeeded"), final)] if final else []

    assert "".join(comparable(curves, final)) == expected


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (trial("a"), True),
        (paused("a"), True),
        (trial("a", "Created"), False),
        (trial("a", "Created", pause={"step": 2}), True),
        (trial("a", "Succeeded", objectiveValue="1", steps=2), True),
        (trial("a", "Succeeded", objectiveValue="1", steps=1), False),
        (trial("a", "EarlyStopped", objectiveValue="1", steps=1), True),
        (trial("a", "EarlyStopped"), False),
        (trial("a", "Failed"), False),
        (trial("a", spec={"parent": {"name": "b"}}), False),
    ],
)
def test_which_trials_are_read(state, expected):
    assert may_have_curve(state) == expected


def test_old_trials_are_left_out_unless_they_still_matter(monkeypatch):
    monkeypatch.setattr(store, "_LATEST_TRIALS", 2)
    values = dict(zip("abdef", "51545", strict=True))
    ended = (trial(name, "Succeeded", objectiveValue=value) for name, value in values.items())
    index = TrialIndex([one.object for one in (*ended, paused("c"))])

    assert "".join(one.name for one in store.latest_trials(index)[0]) == "abcef"


def test_only_changed_curves_are_sent_and_lost_ones_are_withdrawn():
    same, longer = TrialCurve({1: math.nan}), TrialCurve({1: 2.0, 2: 1.0})
    sent = {"same": same, "grows": same, "is paused": longer, "goes": longer}
    now = {"same": same, "grows": longer, "is paused": TrialCurve(longer.scores, True, 2)}

    changes = {one.trial: (one.steps, one.is_paused) for one in changed_curves(sent, now)}

    assert changes == {"grows": ([1, 2], False), "is paused": ([1, 2], True), "goes": ([], False)}


def test_every_rung_is_a_milestone_and_a_long_trial_has_few():
    milestones = {step for step in range(1, 1025) if passes_milestone(step - 1, step)}

    assert milestones >= set(rungs(1024))
    assert len(milestones) == 64


def test_only_its_own_rungs_make_ashas_rules_stale():
    settings = AshaSettings(min_resource=3, reduction_factor=3)

    assert [step for step in range(1, 30) if settings.reaches_rung(step - 1, step)] == [3, 9, 27]


@pytest.mark.parametrize(
    ("state", "options", "expected"),
    [
        (trial("a"), {}, True),
        (trial("a", label={labels.REPEAT: "confirming"}), {}, False),
        (trial("a"), {"baseline": "a"}, False),
        (trial("a", pause={"step": 2}), {}, False),
        (trial("a", pause={"step": 1}), {}, True),
        (trial("a"), {"final": Curve({2: 1.0})}, False),
        (trial("a"), {"final": Curve({1: 1.0})}, True),
        (trial("a", "Succeeded"), {}, False),
    ],
)
def test_which_trials_are_judged(state, options, expected):
    assert is_judged(state, history(state, **options)) == expected


def test_verdicts_are_asked_for_again_only_at_a_rung_an_end_or_a_pause():
    at_four = progress(history(trial("a"), steps=4))
    with_a_new_trial = history(trial("a"), steps=5)
    with_a_new_trial.trials.append(trial("b"))

    assert progress(with_a_new_trial) == at_four
    assert progress(history(trial("a"), steps=6)) != at_four
    assert progress(history(paused("a"), steps=4)) != at_four
    assert progress(history(trial("a", "Failed"), steps=4)) != at_four


@pytest.mark.parametrize("can_pause", [True, False])
def test_promotions_are_in_order_and_come_before_a_slot_is_freed(can_pause):
    verdicts = [
        (trial("runs"), "CONTINUE"),
        (trial("pauses"), "PAUSE"),
        (paused("stays first", promotion=0), "CONTINUE"),
        (paused("second"), "CONTINUE"),
        (paused("waits"), "PAUSE"),
        (paused("hopeless"), "STOP"),
        (paused("overtaken", promotion=1), "PAUSE"),
        (trial("poor"), "STOP"),
        (trial("repeat", label={labels.REPEAT: "confirming"}), "STOP"),
    ]
    known = history(*(one for one, _ in verdicts), paused("unjudged"), trial("new"))
    forecasts = [TrialForecast(trial=one.name, verdict=verdict) for one, verdict in verdicts]

    actions = plan(forecasts, known, can_pause=can_pause)

    assert [(action.change.name, action.trial.name, action.rank) for action in actions] == [
        ("WITHDRAW", "overtaken", 0),
        ("PROMOTE", "second", 1),
        ("PROMOTE", "unjudged", 2),
        *([("PAUSE", "pauses", 0)] if can_pause else []),
        ("STOP", "poor", 0),
        ("STOP_PAUSED", "hopeless", 0),
    ]


@pytest.mark.parametrize(
    ("then", "now", "is_confirmed", "expected"),
    [
        ({4: 5}, {4: 5}, False, False),
        ({4: 5}, {8: 6}, False, False),
        ({4: 5}, {5: 4}, False, True),
        ({4: 5}, {5: 4}, True, False),
        ({4: 5}, {6: 4}, True, True),
        ({4: 5}, {1: 9}, True, True),
        ({4: math.nan}, {5: 9}, False, True),
        ({4: math.nan}, {5: math.nan}, False, False),
    ],
)
def test_a_trial_that_has_improved_gets_another_verdict(then, now, is_confirmed, expected):
    for sign, direction in ((1, "minimize"), (-1, "maximize")):
        judged, latest = (TrialCurve({k: sign * v for k, v in c.items()}) for c in (then, now))

        assert is_outdated(judged, latest, direction, is_confirmed=is_confirmed) == expected
