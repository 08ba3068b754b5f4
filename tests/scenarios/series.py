"""Which values of an ordinary trainer's output are scored, from the pod to the Experiment."""

import pytest

from katib_api.kube.objects import status_of
from katib_api.models import labels
from scripts.build_image import IMAGE
from tests.scenarios.collectors import PUSH, WithOurPython, reporter
from tests.scenarios.early_stopping import EVENT_WRITER, EVENTS
from tests.scenarios.manifests import (
    FOR_EVER,
    X,
    algorithm,
    batch_job,
    container,
    experiment,
    replica,
    tfjob,
)
from tests.scenarios.tuning import best
from tests.scenarios.world import outcome

# Each output, with the value or the reason that it must give when `loss` is minimized.
HELD_OUT = {
    r"[10]\ttraining's loss: 0.01\tvalid_1's loss: 0.61\n": "0.61",
    r"Train loss: 0.01\nVal loss: 0.62\nTest loss: 0.02\n": "0.62",
    r"before training: val_loss=0.03\n9/9 - val_loss: 0.63\n9/9 - val_loss: 0.7\n": "0.63",
    r"Val: [ 0/20] loss: 0.04 (0.04)\nVal: [20/20] loss: 0.04 (0.64)\n": "0.64",
    r"\rEpoch 0: val_loss=0.9\rEpoch 1: val_loss=0.65\rEpoch 2: val_loss=0.8\n": "0.65",
    r"valid | epoch 001 | loss 0.66 | ppl 84\n": "0.66",
    r"epoch  train_loss  valid_loss\n1      0.05        0.67\n": "0.67",
    r"val loss=1.5k\n": "1500.0",
    r"val loss=0.06\nval loss=nan\n": "Diverged",
}
UNLABELLED = {
    r"fold 0 loss=0.1\nfold 1 loss=0.9\nmean loss=0.5\n": "0.5",
    r"9/9 - loss: 0.1 - val_loss: 0.2\nloss=0.6\n": "0.6",
    r"fold 0 loss=0.1\nfold 1 loss=0.9\n": "AmbiguousMetric",
    r"teacher loss=0.1\nstudent loss=0.2\n": "AmbiguousMetric",
    r"loss=9%%\nloss=0.1\n": "AmbiguousMetric",
    r"loss -> 0.1\n": "MetricsUnavailable",
}
RUN = {"fieldRef": {"fieldPath": f"metadata.annotations['{labels.TRIAL_RUN}']"}}
_FOLDERS = f"""{EVENT_WRITER}
import pathlib, sys
for loss, folder in enumerate(sys.argv[2].split(","), 1):
    append(pathlib.Path(sys.argv[1], folder), scalar("loss", loss, 0))
"""


def printing(outputs, **spec):
    """A trial for each output, in their order."""
    cases = "".join(f'{n}) printf "{output}";; ' for n, output in enumerate(outputs))
    job = batch_job(container(f"case $1 in {cases}esac", X, name="main"), backoffLimit=0)
    numbers = [str(n) for n in range(len(outputs))]
    first = [{"parameterAssignments": [{"name": "x", "value": n}]} for n in numbers]
    return experiment(job, numbers, initialTrials=first, **spec)


async def verdicts(world):
    return [trial.objective_value or trial.cause.reason for trial in await world.trials()]


class SeriesScenarios(WithOurPython):
    async def test_the_held_out_series_is_scored_and_named(self, world):
        ended = await world.run(printing(HELD_OUT, parallelTrialCount=5))

        assert await verdicts(world) == list(HELD_OUT.values())
        assert best(ended) == ("0", "0.61")
        (series,) = status_of((await world.first_trial()).object)["series"]
        assert series["name"] == "valid_1 loss" and "valid_1's loss: 0.61" in series["line"]
        assert status_of(ended)["series"][0]["kind"] == "validation"

    async def test_what_a_person_could_not_tell_has_no_result(self, world):
        ended = await world.run(printing(UNLABELLED, parallelTrialCount=1))

        assert await verdicts(world) == list(UNLABELLED.values())
        assert best(ended) == ("0", "0.5")

    async def test_an_ambiguous_objective_stops_the_search_at_once(self, world):
        script = f'[ "$1" = 1 ] || {{ {FOR_EVER}; }}; echo "teacher loss=0.1 student loss=0.2"'
        first = [{"parameterAssignments": [{"name": "x", "value": "1"}]}]

        ended = await world.run(
            experiment(script, "123456", parallelTrialCount=2, initialTrials=first)
        )

        state, reason, message = outcome(ended)
        assert (state, reason) == ("Failed", "AmbiguousMetric")
        assert '"teacher loss"' in message and '"student loss"' in message
        assert [trial.state for trial in await world.trials()] == ["MetricsUnavailable", "Killed"]

    @pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])
    async def test_a_trial_with_only_its_training_loss_does_not_win(self, world, order):
        outputs = [r"train loss=0.01\n", r"train loss=0.2 val loss=0.5\n"][::order]

        ended = await world.run(printing(outputs, parallelTrialCount=1))

        assert (await verdicts(world))[::order] == ["OtherSeries", "0.5"]
        assert best(ended)[1] == "0.5"
        assert status_of(ended)["series"][0]["name"] == "val loss"

    async def test_a_filter_that_cannot_match_a_number_or_catches_nothing(self, world):
        filters = [r"<(\w+) is (\d+(\.\d+)?)>", "(loss)=(.*?)"]
        outputs = [r"<loss is 0.9>\n<loss is 8.5e-05>\n", r"loss=0.83\n"]
        collector = {"source": {"filter": {"metricsFormat": filters}}}

        await world.run(printing(outputs, metricsCollectorSpec=collector))

        assert await verdicts(world) == ["8.5e-05", "MetricsUnavailable"]
        assert 'empty value in "loss=0.83"' in (await world.trials())[1].cause.message

    async def test_event_folders_are_chosen_by_the_same_rule(self, world):
        command = ["python3", "-c", _FOLDERS, "/katib-logs", X]
        job = tfjob(Worker=replica(container("", image=IMAGE, command=command)))
        values = ["train,test", "one,two"]
        first = [{"parameterAssignments": [{"name": "x", "value": v}]} for v in values]

        await world.run(
            experiment(
                job, values, metricsCollectorSpec=EVENTS, initialTrials=first, parallelTrialCount=1
            )
        )

        assert await verdicts(world) == ["2.0", "AmbiguousMetric"]

    async def test_other_metrics_are_those_of_the_objectives_step(self, world):
        objective = {
            "type": "minimize",
            "objectiveMetricName": "val_loss",
            "constraints": [{"metricName": "val_accuracy", "min": 0.8}],
        }
        epoch = r"val_loss: {} - val_accuracy: {}\n".format
        outputs = [
            epoch(0.9, 0.13) + epoch(0.4, 0.84) + epoch(0.6, 0.7),
            epoch(0.3, 0.5) + epoch(0.6, 0.9),
        ]

        ended = await world.run(printing(outputs, objective=objective))

        assert best(ended) == ("0", "0.4")
        metrics = status_of(ended)["currentOptimalTrial"]["observation"]["metrics"]
        assert [metric.get("value") for metric in metrics] == [None, "0.84"]

    @pytest.mark.parametrize("collector", [{}, PUSH], ids=["StdOut", "Push"])
    async def test_a_trial_that_is_disrupted_and_resumes_keeps_its_values(self, world, collector):
        say, make = ("report", reporter) if collector else ("echo", container)
        script = (
            f"if [ $RUN = 1 ]; then {say} loss=0.7; "
            f"else {say} loss=0.9; {say} loss=0.05; echo saved; {FOR_EVER}; fi"
        )
        trainer = make(script, X)
        trainer["env"] = [*trainer.get("env", []), {"name": "RUN", "valueFrom": RUN}]
        job = tfjob(Worker=replica(trainer))
        obj = await world.create(experiment(job, metricsCollectorSpec=collector))
        trial = await world.first_trial()
        await world.until_running(f"{trial.name}-worker-0")
        await world.until_output(f"{trial.name}-worker-0", "saved")

        await world.delete(await world.get("TFJob", trial.name))

        assert best(await world.ended(obj)) == ("1", "0.05")

    @pytest.mark.parametrize(
        "epoch",
        [
            """echo "{'eval_loss': $1.$n}" """,
            r'printf "\rEpoch $n: loss=0.1 eval_loss=$1.$n\rEpoch $n: 100%%"',
        ],
        ids=["with a closing table", "on one bar"],
    )
    async def test_a_librarys_curve_stops_a_trial(self, world, epoch):
        script = (
            f'for n in 8 7 5; do {epoch}; done; [ "$1" != 9 ] || {{ {FOR_EVER}; }}; '
            'echo; echo "  eval_loss = $1.5"'
        )
        objective = {"type": "minimize", "objectiveMetricName": "eval_loss"}
        stopping = algorithm("medianstop", min_trials_required=1, start_step=2)

        ended = await world.run(
            experiment(script, "19", objective=objective, earlyStopping=stopping)
        )

        assert best(ended) == ("1", "1.5")
        assert sorted(trial.state for trial in await world.trials()) == [
            "EarlyStopped",
            "Succeeded",
        ]
