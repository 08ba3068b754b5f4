"""Each collector from trainer to Trial, with real processes."""

import os
import sys
from pathlib import Path

import pytest

from katib_api.kube.objects import status_of
from scripts.build_image import IMAGE
from tests.scenarios.manifests import (
    FOR_EVER,
    X,
    batch_job,
    container,
    experiment,
    replica,
    tfjob,
)

PUSH = {"collector": {"kind": "Push"}}
# Reports its name=value arguments.
_REPORT = """
import os, sys, grpc
from katib_api.rpc import api_pb2 as pb, api_pb2_grpc as rpc
request = pb.ReportObservationLogRequest(trial_name=os.environ["KATIB_TRIAL_NAME"])
for name, value in (pair.split("=") for pair in sys.argv[1:]):
    request.observation_log.metric_logs.add(metric=pb.Metric(name=name, value=value))
address = os.environ["KATIB_DB_MANAGER_ADDRESS"]
with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
    rpc.DBManagerStub(channel).ReportObservationLog(request, timeout=60)
"""


def reporter(script, *arguments, **fields):
    """A container whose script can call `report`. Busybox has no gRPC, so it has our image."""
    script = f'report() {{ python3 -c "$REPORT" "$@"; }}; {script}'
    variables = [{"name": "REPORT", "value": _REPORT}]
    return container(script, *arguments, image=IMAGE, env=variables, **fields)


def custom_collector(script):
    return {
        "collector": {"kind": "Custom", "customCollector": reporter(script, name="own")},
        "source": {"fileSystemPath": {"path": "/katib-logs", "kind": "Directory"}},
    }


class WithOurPython:
    @pytest.fixture(autouse=True)
    def _let_local_pods_find_it(self, monkeypatch):
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def file_collector(path, source=None, **location):
    source = {"fileSystemPath": {"path": path, "kind": "File", **location}, **(source or {})}
    return {"collector": {"kind": "File"}, "source": source}


async def run_trials(world, job, collector, values=("0.5",), **spec):
    await world.run(experiment(job, values, metricsCollectorSpec=collector, **spec))
    return await world.trials()


def warnings_of(trial):
    return " ".join(status_of(trial.object).get("warnings") or [])


class ScrapeScenarios:
    """For a cluster whose pods each have a loopback of their own."""

    async def test_endpoint_is_scraped(self, world):
        # The second request shows that the first has been written down.
        script = (
            'mkdir -p /tmp/www; echo "loss $1" > /tmp/www/values;'
            "busybox httpd -f -vv -p 127.0.0.1:9100 -h /tmp/www 2> /tmp/requests &"
            'until [ "$(grep -c url: /tmp/requests)" -ge 2 ]; do sleep 0.1; done; kill $!'
        )
        collector = {
            "collector": {"kind": "PrometheusMetric"},
            "source": {"httpGet": {"port": 9100, "path": "/values"}},
        }

        (trial,) = await run_trials(world, script, collector)

        assert trial.objective_value == "0.5"
        assert "just before the trainer's exit" in warnings_of(trial)


class CollectorScenarios(WithOurPython):
    async def test_trainer_is_told_to_draw_its_bars_unless_it_says_otherwise(self, world):
        script = 'echo "loss=$COLUMNS.$TTY_COMPATIBLE$NO_COLOR"'
        job = batch_job(container(script, X, env=[{"name": "NO_COLOR", "value": "7"}]))

        (trial,) = await run_trials(world, job, {})

        assert trial.objective_value == "300.17"

    async def test_text_file_is_read_through_a_filter_and_the_output_is_not(self, world):
        script = 'echo "loss is 0.1"; printf "loss is 9\\nloss is $1" > /katib-logs/train.log'
        filters = {"filter": {"metricsFormat": [r"(\w+) is (\S+)"]}}

        (trial,) = await run_trials(world, script, file_collector("/katib-logs/train.log", filters))

        assert (trial.state, trial.objective_value) == ("Succeeded", "0.5")

    async def test_json_file_is_read_past_a_bad_line(self, world):
        script = """printf 'starting\\n{"loss": %s}\\n' "$1" > "$KATIB_METRICS_FILE" """
        job = batch_job(container(script, X, name="main"))

        (trial,) = await run_trials(world, job, file_collector("/katib-logs/m.json", format="JSON"))

        assert trial.objective_value == "0.5"
        assert "1 in all" in warnings_of(trial)

    async def test_missing_file_is_named(self, world):
        (trial,) = await run_trials(world, 'echo "loss=$1"', file_collector("/katib-logs/m.log"))

        assert trial.state == "MetricsUnavailable"
        assert "m.log (no such file)" in trial.cause.message

    async def test_file_of_a_crashed_attempt_does_not_count(self, world):
        script = (
            "if [ ! -e /katib-logs/m.log ]; then echo loss=0.1 > /katib-logs/m.log; exit 1; fi;"
            'echo "loss=$1" >> /katib-logs/m.log'
        )
        job = tfjob(Worker=replica(container(script, X), restart="OnFailure"))

        (trial,) = await run_trials(world, job, file_collector("/katib-logs/m.log"))

        assert trial.objective_value == "0.5"

    async def test_file_that_an_earlier_trial_left_in_a_volume_does_not_count(self, world):
        (world.shared_folder / "left.log").write_text("loss=0.01\n")
        (world.shared_folder / "left.log").chmod(0o666)
        script = '[ "$1" = silent ] || echo "loss=$1" >> /gate/left.log'
        job = tfjob(Worker=world.gated(container(script, X)))

        trials = await run_trials(
            world, job, file_collector("/gate/left.log"), ["0.5", "silent"], parallelTrialCount=1
        )

        by_value = {trial.assignments["x"]: trial for trial in trials}
        assert by_value["0.5"].objective_value == "0.5"
        assert "left.log (the trainer added nothing to it)" in by_value["silent"].cause.message

    async def test_pushed_values_are_scored_like_any_others(self, world):
        job = batch_job(reporter('echo loss=0; report "$1" loss=unavailable', X, name="main"))

        trials = await run_trials(world, job, PUSH, ["loss=0.5", "loss=nan", "los=1"])

        by_value = {trial.assignments["x"]: trial for trial in trials}
        assert by_value["loss=0.5"].objective_value == "0.5"
        assert by_value["loss=nan"].cause.reason == "Diverged"
        assert 'The nearest is "los"' in by_value["los=1"].cause.message

    async def test_rerun_keeps_what_the_run_that_was_lost_had_pushed(self, world):
        script = (
            'if [ -e /gate/open ]; then report "loss=$1"; '
            f"else report loss=0.1; echo pushed; {FOR_EVER}; fi"
        )
        world.shared_folder.chmod(0o755)  # Our image's user is not root.
        job = tfjob(Worker=world.gated(reporter(script, X)))
        obj = await world.create(experiment(job, ["0.5"], metricsCollectorSpec=PUSH))
        name = (await world.first_trial()).name
        await world.until_running(f"{name}-worker-0")
        await world.until_output(f"{name}-worker-0", "pushed")

        world.open_gate()
        await world.delete(await world.get("TFJob", name))

        await world.ended(obj)
        assert (await world.first_trial()).objective_value == "0.1"

    @pytest.mark.parametrize("kind", ["TFJob", "Job"])
    async def test_what_a_trainer_pushed_before_it_crashed_does_not_count(self, world, kind):
        # Kubernetes dates a crash to the second, so the next attempt lets that second pass.
        script = (
            'if [ -e /gate/crashed ]; then sleep 1; report "loss=$1"; '
            "else report loss=0.1; touch /gate/crashed; exit 1; fi"
        )
        trainer = reporter(script, X, securityContext={"runAsUser": 0})
        replicas = world.gated(trainer, restart="OnFailure")
        pod = replicas["template"]["spec"]
        in_new_pods = batch_job(*pod["containers"], pod={"volumes": pod["volumes"]})

        job = tfjob(Worker=replicas) if kind == "TFJob" else in_new_pods
        (trial,) = await run_trials(world, job, PUSH)

        assert trial.objective_value == "0.5"

    @pytest.mark.parametrize("kind", ["TFJob", "Job"])
    async def test_custom_collector_is_waited_for(self, world, kind):
        trainer = container('echo "$1" > /katib-logs/new; mv /katib-logs/new /katib-logs/value', X)
        chief_and_worker = tfjob(Worker=replica(trainer, replicas=2))
        collector = custom_collector(
            'until [ -e "$KATIB_METRICS_PATH/value" ]; do sleep 0.1; done;'
            'read value < "$KATIB_METRICS_PATH/value"; report "$KATIB_METRIC_NAMES=$value"'
        )

        job = chief_and_worker if kind == "TFJob" else batch_job(trainer)
        (trial,) = await run_trials(world, job, collector)

        assert (trial.objective_value, warnings_of(trial)) == ("0.5", "")

    async def test_failure_of_a_custom_collector_is_explained(self, world):
        collector = custom_collector("report loss=0.9; echo no parser for this; exit 3")

        (trial,) = await run_trials(world, "true", collector)

        assert (trial.state, trial.cause.reason) == ("MetricsUnavailable", "MetricsLost")
        assert "Custom collector own" in trial.cause.message
        assert "code 3. Last output: no parser for this" in trial.cause.message
