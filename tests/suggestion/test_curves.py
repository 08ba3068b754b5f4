"""What learning curves tell the early stopping `auto`, and the search `auto`."""

import math
from random import Random
from statistics import median

import pytest

from katib_api.algorithms.learning_curve import rungs, thinned
from katib_api.rpc import search_pb2
from katib_suggestion._early_stopping import auto, verdicts
from tests.suggestion.study import Study, categorical, double

STEPS = 30


def rising(end, steps=STEPS, pace=3, delay=0):
    """An accuracy that stays at chance for `delay` steps, and then converges."""
    return [end - (end - 0.1) * math.exp(-max(s - delay, 0) / pace) for s in range(1, steps + 1)]


class ThisProcess:
    """Stands in for the worker pool, whose start costs more than all these forecasts."""

    def run(self, _model, _generator, arguments, _deadline):
        return verdicts.in_worker(*arguments)


class Race(Study):
    def __init__(self, channel, parameters=None, direction="MAXIMIZE", **settings):
        space = parameters or [double("x", "0", "1")]
        super().__init__(channel, "auto", space, direction=direction, **settings)
        self.experiment.spec.max_trial_count = 20
        self.curves = self.features["curves"] = []

    def add(self, values, state="RUNNING", paused_at=0, point=None, **metrics):
        point = point or {"x": Random(len(self.trials)).random()}
        score = None if state == "RUNNING" else {"score": values[-1], **metrics}
        self.record(point, score, "EARLYSTOPPED" if state == "PAUSED" else state)
        name, scores = self.trials[-1].name, thinned(values, "latest")
        curve = {"trial": name, "steps": scores.keys(), "scores": scores.values()}
        self.curves.append(search_pb2.Curve(**curve, is_paused=state == "PAUSED"))
        self.curves[-1].paused_at = len(values) if state == "PAUSED" else paused_at
        return name

    def with_results(self, ends=(0.9, 0.7, 0.8, 0.6), **shape):
        for end in ends:
            self.add(rising(end, **shape), "SUCCEEDED")
        return self

    def verdicts(self, **flags):
        request = search_pb2.ForecastRequest(search=self.request(0), **flags)
        reply = auto.forecast(request, ThisProcess(), None)
        return {one.trial: one.Verdict.Name(one.verdict) for one in reply.trials}


def test_a_curve_is_thinned_to_its_rungs_and_its_end():
    assert list(rungs(50)) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48]
    assert thinned([3, 1, 2, 5, 4], "min") == {1: 3, 2: 1, 3: 1, 4: 1, 5: 1}
    assert thinned([3, 1, 2, 5], "latest") == {1: 3, 2: 1, 3: 2, 4: 5}


def test_a_trial_that_cannot_win_is_stopped_with_its_prediction(channel):
    race = Race(channel).with_results()
    poor, good = race.add(rising(0.5, 8)), race.add(rising(0.95, 8))

    first, second = race.stub.Forecast(search_pb2.ForecastRequest(search=race.request(0))).trials

    assert (first.trial, first.verdict, first.reason) == (good, first.CONTINUE, "")
    assert (second.trial, second.verdict) == (poor, second.STOP)
    assert second.reason.startswith("Stopped early: after 8 reports its score is predicted to end")
    assert float(second.reason.split("near ")[1].split(",")[0]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("factor", "direction"), [(1e9, "MAXIMIZE"), (-1e-9, "MINIMIZE")])
def test_verdicts_do_not_depend_on_the_scale_or_the_direction(channel, factor, direction):
    race = Race(channel, direction=direction)
    for end, steps in [(0.9, STEPS), (0.7, STEPS), (0.5, 8), (0.95, 8)]:
        values = [factor * value for value in rising(end, steps)]
        race.add(values, "SUCCEEDED" if steps == STEPS else "RUNNING")

    assert race.verdicts() == {"trial-3": "CONTINUE", "trial-2": "STOP"}


@pytest.mark.parametrize(
    ("values", "paused_at"),
    [
        pytest.param(rising(0.5, 1), 0, id="first report"),
        pytest.param(rising(0.5, 24), 0, id="nearly done"),
        pytest.param(rising(0.5, 9), 8, id="just resumed"),
        pytest.param([0.1 + 0.004 * step**2 for step in range(8)], 0, id="gaining pace"),
    ],
)
def test_a_trial_is_not_judged_out_of_turn(channel, values, paused_at):
    race = Race(channel).with_results()
    name = race.add(values, paused_at=paused_at)

    assert race.verdicts() == {name: "CONTINUE"}


@pytest.mark.parametrize("steps", [2, 3, 4, 6, 8])
def test_a_warm_up_is_spared_at_every_rung_however_many_curves_rose_at_once(channel, steps):
    race = Race(channel).with_results([0.9 - 0.02 * number for number in range(10)])
    name = race.add(rising(0.95, steps, delay=9))

    assert race.verdicts() == {name: "CONTINUE"}


def test_a_flat_curve_is_stopped_once_two_have_been_followed_in_vain(channel):
    race = Race(channel).with_results()
    for _ in range(2):
        race.add([0.1] * 12, "EARLYSTOPPED")
    name = race.add([0.1] * 4)

    assert race.verdicts() == {name: "STOP"}


def test_trials_that_start_together_are_judged_against_each_other(channel):
    race = Race(channel)
    poor, good = race.add(rising(0.3, 16)), race.add(rising(0.9, 16))
    assert race.verdicts() == {good: "CONTINUE", poor: "CONTINUE"}

    race.add(rising(0.8, 16))
    assert race.verdicts()[poor] == "STOP"
    assert race.verdicts(can_pause=True)[poor] == "PAUSE"
    assert race.verdicts()[good] == "CONTINUE"


def test_the_budget_does_not_go_on_the_first_steps_of_a_long_training(channel):
    race = Race(channel)
    race.add(rising(0.9, 200))
    for _ in range(5):
        race.add(rising(0.3, 8), "EARLYSTOPPED")
    short, long = race.add(rising(0.3, 16)), race.add(rising(0.3, 192))

    assert race.verdicts().items() >= {short: "CONTINUE", long: "STOP"}.items()


def test_a_paused_trial_goes_on_when_its_rival_fails(channel):
    race = Race(channel).with_results([0.5, 0.6])
    paused = race.add(rising(0.8, 8), "PAUSED")
    race.add(rising(0.95, 16))
    assert race.verdicts(can_pause=True)[paused] != "CONTINUE"

    race.trials[-1].status.condition = race.trials[-1].status.FAILED
    assert race.verdicts(can_pause=True) == {paused: "CONTINUE"}


def test_no_trial_stays_paused_when_nothing_else_will_run(channel):
    race = Race(channel).with_results()
    names = [race.add(rising(end, 4), "PAUSED") for end in (0.6, 0.7, 0.75)]
    assert "PAUSE" in race.verdicts(can_pause=True).values()

    assert race.verdicts(can_pause=True, is_closing=True) == dict.fromkeys(names, "STOP")


def test_only_a_result_within_the_constraints_stops_a_trial(channel):
    race = Race(channel)
    race.features["constraints"] = [{"metric_name": "size", "max": 1}]
    race.add(rising(0.9), "SUCCEEDED", size=2)
    race.add(rising(0.95, 16))
    name = race.add(rising(0.5, 16))
    assert race.verdicts()[name] == "CONTINUE"

    race.add(rising(0.8), "SUCCEEDED", size=1)
    assert race.verdicts()[name] == "STOP"


def test_under_noisy_one_lucky_result_does_not_stop_the_rest(channel):
    race = Race(channel).with_results()
    name = race.add(rising(0.8, 16))
    assert race.verdicts() == {name: "STOP"}

    race.features["noisy"] = {}
    assert race.verdicts() == {name: "CONTINUE"}


@pytest.mark.parametrize("seed", range(30))
def test_whatever_the_curves_some_trial_can_still_give_a_result(channel, seed):
    rng = Random(seed)
    race = Race(channel, [double("x", "0", "1"), categorical("kind", "a", "b", "c")])
    pool = rng.sample([0, 0, 1, -1, 0.5, 1e308, -1e308, 1e-320, math.nan, math.inf], 3)
    states = rng.choices(["RUNNING", "PAUSED", "EARLYSTOPPED"], k=rng.randrange(8))
    for state in [*states, "RUNNING"]:
        values = rng.choices(pool, k=rng.randint(1, 40))
        race.add(values, state, point={"x": rng.random(), "kind": rng.choice("abc")})

    assert "CONTINUE" in race.verdicts(can_pause=seed % 2, is_closing=seed % 3 == 0).values()


def test_the_search_follows_predicted_results_and_not_first_epochs(channel):
    """A high x starts fast and ends poorly. Only the trials with a high x have run to their end."""
    race = Race(channel, random_state=0)
    for index in range(12):
        x = 1 - index / 14
        values = rising(0.95 - (x - 0.3) ** 2, pace=8 - 7 * x)
        is_full = x > 0.55
        state = "SUCCEEDED" if is_full else "EARLYSTOPPED"
        race.add(values if is_full else values[:12], state, point={"x": round(x, 3)})

    def miss(**fields):
        return median(abs(float(point["x"]) - 0.3) for point in race.ask(3, **fields))

    assert miss() < 0.15 < miss(curves=[])
