"""Trials that fall behind are stopped, whatever collects their metrics."""

import inspect

import pytest

from katib_api.kube.objects import status_of
from scripts.build_image import IMAGE
from tests.collector import event_bytes
from tests.scenarios.collectors import PUSH, WithOurPython, file_collector, reporter
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    algorithm,
    container,
    experiment,
    replica,
    tfjob,
)
from tests.scenarios.tuning import best
from tests.scenarios.world import outcome


def trainer(report):
    """Reports its value twice. A bad one, 9, then trains for ever."""
    return f'for _ in 1 2; do {report}; done; [ "$1" != 9 ] || {{ {FOR_EVER}; }}'


async def results(world):
    return {t.assignments["x"]: (t.state, t.score) for t in await world.trials()}


# For trainers in our image, which has all that it imports.
EVENT_WRITER = inspect.getsource(event_bytes)
# Like Keras's tutorial: an epoch at a time, in a folder named after the time.
_KERAS = f"""{EVENT_WRITER}
import pathlib, sys
logs, loss = pathlib.Path(sys.argv[1], f"fit-{{time.time()}}"), float(sys.argv[2])
for epoch in range(10_000 if loss == 9 else 2):
    append(logs / "train", scalar("epoch_loss", 0.125, epoch))
    append(logs / "validation", scalar("epoch_loss", loss, epoch))
    time.sleep(0.1)
"""
EVENTS = {
    "collector": {"kind": "TensorFlowEvent"},
    "source": {"fileSystemPath": {"path": "/katib-logs", "kind": "Directory"}},
}

MEDIAN = algorithm("medianstop", min_trials_required=1, start_step=2)
COLLECTORS = {
    "StdOut": (container(trainer('echo "loss=$1"'), X), {}),
    "colon form": (container(trainer('echo "loss: $1"'), X), {}),
    "File": (
        container(trainer('echo "{\\"loss\\": $1}" >> /katib-logs/m.json'), X),
        file_collector("/katib-logs/m.json", format="JSON"),
    ),
    "TensorFlowEvent": (
        container("", image=IMAGE, command=["python3", "-c", _KERAS, "/katib-logs", X]),
        EVENTS,
    ),
    "Push": (reporter(trainer('report "loss=$1" "loss=$1"'), X), PUSH),
}


class EarlyStoppingScenarios(WithOurPython):
    @pytest.mark.parametrize("kind", COLLECTORS)
    async def test_trial_behind_the_median_is_stopped_and_keeps_its_result(self, world, kind):
        main, collector = COLLECTORS[kind]
        job = tfjob(Chief=replica(main), PS=replica(FOR_EVER))

        ended = await world.run(
            experiment(job, "19", earlyStopping=MEDIAN, metricsCollectorSpec=collector)
        )

        assert await results(world) == {"1": ("Succeeded", 1), "9": ("EarlyStopped", 9)}
        assert (best(ended)[0], status_of(ended)["trialsEarlyStopped"]) == ("1", 1)
        await world.until_names("Pod")

    async def test_asha_judges_a_redrawn_bar_before_any_trial_has_finished(self, world):
        script = (
            'for epoch in 1 2 3; do printf "\\r$epoch/9 [00:01, val_loss=$1.$epoch]" >&2; done;'
            f"{FOR_EVER}"
        )
        objective = {"type": "minimize", "objectiveMetricName": "val_loss"}
        asha = algorithm("asha", reduction_factor=2, min_trials_required=2)
        await world.create(experiment(script, "19", earlyStopping=asha, objective=objective))

        await world.until("Experiment", "search", lambda o: status_of(o).get("trialsEarlyStopped"))

        states = {value: state for value, (state, _) in (await results(world)).items()}
        assert states == {"1": "Running", "9": "EarlyStopped"}

    @pytest.mark.parametrize("first_ends", ["at once", "last"])
    async def test_colon_form_that_no_trial_has_settled_stops_nothing(self, world, first_ends):
        # No rule is made until three have reported `loss=`, so 9 and then 8 are stopped by one that
        # 99 fails too. Between those two stops, the controller has time to judge it.
        script = (
            f'case $1 in 1|3) echo loss=1; [ "{first_ends}" = last ] || exit 0;; '
            '2) echo "restored, loss: 99";; '
            f"*) until [ -e /gate/go$1 ]; do sleep 0.1; done; echo loss=$1; {FOR_EVER};; esac; "
            f"{AT_THE_GATE}; echo loss=1"
        )
        job = tfjob(Worker=world.gated(container(script, X)))
        obj = experiment(job, "12389", earlyStopping=algorithm("asha"), parallelTrialCount=5)
        await world.create(obj)

        async def until(count, least):
            await world.until("Experiment", "search", lambda o: status_of(o).get(count, 0) >= least)

        await until("trialsSucceeded", 1 if first_ends == "at once" else 0)
        for stopped, value in enumerate("98", 1):
            (world.shared_folder / f"go{value}").touch()
            await until("trialsEarlyStopped", stopped)
        world.open_gate()
        await world.ended(obj)

        assert await results(world) == {
            **dict.fromkeys("123", ("Succeeded", 1)),
            **{value: ("EarlyStopped", int(value)) for value in "89"},
        }

    async def test_last_values_that_all_get_worse_stop_only_the_trial_that_was_behind(self, world):
        # 1 has the lowest first value, and is far above that cut-off for as long as 9 runs.
        script = (
            f"case $1 in 1) echo loss=1; echo loss=20; {AT_THE_GATE};; "
            f"*) echo loss=9; {FOR_EVER};; esac"
        )
        obj = experiment(
            tfjob(Worker=world.gated(container(script, X))),
            "19",
            earlyStopping=algorithm("asha", min_trials_required=1),
        )
        obj["spec"]["objective"]["metricStrategies"] = [{"name": "loss", "value": "latest"}]
        await world.create(obj)

        await world.until("Experiment", "search", lambda o: status_of(o).get("trialsEarlyStopped"))
        world.open_gate()
        ended = await world.ended(obj)

        assert await results(world) == {"1": ("Succeeded", 20), "9": ("EarlyStopped", 9)}
        assert best(ended)[0] == "1"

    async def test_rules_of_a_trial_made_by_hand_are_honoured(self, world):
        rule = {"name": "loss", "value": "5", "comparison": "greater", "startStep": 2}
        spec = {
            "objective": {"type": "minimize", "objectiveMetricName": "loss"},
            "earlyStoppingRules": [rule],
            "runSpec": tfjob(Worker=replica(container(trainer('echo "loss=$1"'), "9"))),
        }
        trial = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Trial", "spec": spec}

        ended = await world.run(trial | {"metadata": {"name": "by-hand"}})

        kind, reason, message = outcome(ended)
        assert (kind, reason) == ("EarlyStopped", "TrialEarlyStopped")
        assert "after 2 reports the best loss is 9.0, which is above 5" in message
        assert status_of(ended)["observation"]["metrics"][0]["latest"] == "9"
        assert "warnings" not in status_of(ended)
