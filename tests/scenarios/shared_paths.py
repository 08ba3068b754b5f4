"""Trials that write their metrics to one volume are each scored on their own."""

import asyncio

import pytest

from katib_api.kube.objects import status_of
from scripts.build_image import IMAGE
from tests.scenarios.collectors import WithOurPython, file_collector, run_trials
from tests.scenarios.early_stopping import EVENT_WRITER
from tests.scenarios.manifests import AT_THE_GATE, X, container, experiment, tfjob
from tests.scenarios.world import outcome

VALUES = ["0.25", "0.75"]
OWN_VALUES = {value: value for value in VALUES}
ROOT = {"runAsUser": 0}
# Neither trainer ends before both have written, and each reads a file that was in the volume.
MEET = (
    'cat /gate/data && touch "/gate/wrote-$1" &&'
    "until [ -e /gate/wrote-0.25 ] && [ -e /gate/wrote-0.75 ]; do sleep 0.1; done"
)
_WRITE_EVENTS = f"""{EVENT_WRITER}
import pathlib, sys
file = pathlib.Path(sys.argv[1])
append(file.parent, scalar("loss", float(sys.argv[2])), name=file.name)
"""


def event_trainer(file, then=MEET, before="true"):
    script = f'{before} && python3 -c "$WRITE" {file} "$1" && {then}'
    variables = [{"name": "WRITE", "value": _WRITE_EVENTS}]
    return container(script, X, image=IMAGE, env=variables, securityContext=ROOT)


def event_collector(path):
    source = {"fileSystemPath": {"path": path, "kind": "Directory"}}
    return {"collector": {"kind": "TensorFlowEvent"}, "source": source}


async def scores(world, trainer, collector):
    (world.shared_folder / "data").touch()
    trials = await run_trials(world, tfjob(Worker=world.gated(trainer)), collector, VALUES)
    return {trial.assignments["x"]: trial.objective_value for trial in trials}


class SharedPathScenarios(WithOurPython):
    @pytest.mark.parametrize("file", ["/gate/m.log", "$KATIB_METRICS_FILE"])
    async def test_parallel_trials_get_a_metrics_file_each(self, world, file):
        trainer = container(f'echo "loss=$1" >> {file}; {MEET}', X)

        assert await scores(world, trainer, file_collector("/gate/m.log")) == OWN_VALUES
        written = {path.name for path in world.shared_folder.glob("*.log")}
        assert written == {f"m.{trial.name}.log" for trial in await world.trials()}

    async def test_file_that_cannot_be_changed_is_refused_before_any_trial(self, world):
        job = tfjob(Worker=world.gated(container('cd /gate; echo "loss=$1" >> m.log', X)))

        ended = await world.run(
            experiment(job, VALUES, metricsCollectorSpec=file_collector("/gate/m.log"))
        )

        state, reason, message = outcome(ended)
        assert (state, reason) == ("Failed", "InvalidSpec")
        assert "Pass this whole path to the trainer" in message
        assert await world.trials() == []

    @pytest.mark.parametrize(
        ("before", "file"),
        [
            ("test -d /gate/logs", "/gate/logs/validation/events.out.tfevents.1.host"),
            ("cd /gate/", "logs/$KATIB_TRIAL_NAME/validation/events.out.tfevents.1.host"),
            ("cd /gate/", "logs/validation/events.out.tfevents.1.$HOSTNAME"),
        ],
        ids=["one folder", "named after the trial", "named after the host"],
    )
    async def test_parallel_trials_are_scored_on_their_own_events(self, world, before, file):
        trainer = event_trainer(file, before=before)

        assert await scores(world, trainer, event_collector("/gate/logs")) == OWN_VALUES

    async def test_events_that_may_be_any_trials_do_not_count(self, world):
        trainer = event_trainer("logs/events.out.tfevents.1.host", before="cd /gate")

        assert await scores(world, trainer, event_collector("/gate/logs")) == dict.fromkeys(VALUES)
        assert "$KATIB_TRIAL_NAME" in (await world.first_trial()).cause.message

    async def test_trials_of_two_experiments_take_turns_at_one_file(self, world):
        job = tfjob(Worker=world.gated(container(f'echo "loss=$1" >> /gate/m; {AT_THE_GATE}', X)))
        spec = {"metricsCollectorSpec": file_collector("/gate/m"), "parallelTrialCount": 1}
        first = await world.create(experiment(job, VALUES[:1], "first", **spec))
        holder = await world.first_trial()
        await world.until_running(f"{holder.name}-worker-0")

        second = await world.create(experiment(job, VALUES[1:], "second", **spec))
        waiting = await world.until_condition(second, "Waiting", "MetricsPathInUse")
        world.open_gate()
        ended = await asyncio.gather(world.ended(first), world.ended(second))

        assert holder.name in waiting["message"]
        assert [status_of(obj)["trialsSucceeded"] for obj in ended] == [1, 1]
        assert {t.assignments["x"]: t.objective_value for t in await world.trials()} == OWN_VALUES

    async def test_next_trial_waits_for_the_last_words_of_one_that_was_ended(self, world):
        script = (
            'trap "sleep 1; echo loss=0 >> /gate/m; touch /gate/open; exit" TERM;'
            '[ "$1" != slow ] || { sleep 3600 & wait; };'
            f'echo "loss=$1" >> /gate/m; {AT_THE_GATE}'
        )
        job = tfjob(Worker=world.gated(container(script, X)))
        first = [{"parameterAssignments": [{"name": "x", "value": "slow"}]}]

        _, second = await run_trials(
            world,
            job,
            file_collector("/gate/m"),
            ["slow", "0.5"],
            template={"activeDeadlineSeconds": 4},
            parallelTrialCount=1,
            initialTrials=first,
        )

        assert second.objective_value == "0.5"

    async def test_private_metrics_file_of_a_root_trainer_is_read(self, world):
        script = 'umask 077; echo "loss=$1" > /katib-logs/m.log; chmod 700 /katib-logs'

        (trial,) = await run_trials(world, script, file_collector("/katib-logs/m.log"))

        assert trial.objective_value == "0.5"

    async def test_private_events_of_the_images_own_user_are_read(self, world):
        trainer = event_trainer("/katib-logs/eval/x.tfevents", then="true", before="umask 077")
        del trainer["securityContext"]
        job = tfjob(Worker=world.gated(trainer))

        (trial,) = await run_trials(world, job, event_collector("/katib-logs"))

        assert trial.objective_value == "0.5"
