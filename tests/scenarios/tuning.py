"""Experiments from start to end, with real processes."""

import pytest

from katib_api.kube.objects import labels_of, owner_uid, status_of, uid_of
from katib_api.models import labels
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    container,
    experiment,
    replica,
    tfjob,
)
from tests.scenarios.world import outcome
from tests.waiting import eventually

REPORT = 'echo "loss=$1"'
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
SCRATCH_MOUNT = {"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}


def best(obj):
    optimal = status_of(obj)["currentOptimalTrial"]
    return optimal["parameterAssignments"][0]["value"], optimal["objectiveValue"]


class TuningScenarios:
    async def test_grid_tries_each_point_once_and_names_the_best(self, world):
        values = ["0.5", "-7.5e-05", "3"]
        obj = experiment(REPORT, values, maxTrialCount=20, parallelTrialCount=2)
        obj["metadata"]["labels"] = {"team": "red"}

        ended = await world.run(obj)

        assert outcome(ended)[:2] == ("Succeeded", "ExperimentSuggestionEndReached")
        assert best(ended) == ("-7.5e-05", "-7.5e-05")
        trials = await world.trials()
        assert sorted(trial.assignments["x"] for trial in trials) == sorted(values)
        assert [trial.number for trial in trials] == [1, 2, 3]
        for trial in trials:
            assert trial.score == float(trial.assignments["x"])
            assert owner_uid(trial.object) == uid_of(ended)
            assert labels_of(trial.object) == {"team": "red", labels.EXPERIMENT: "search"}
        assert status_of(ended)["succeededTrialList"] == [trial.name for trial in trials]
        await world.until_names("TFJob")
        await world.until_names("Pod")
        suggestion = await world.ended(await world.get("Suggestion", "search"))
        assert status_of(suggestion)["suggestions"] == []

        async def announced():
            reasons = {event["reason"] for event in await world.list("Event")}
            return reasons >= {"JobCreated", "TrialSucceeded", "ExperimentSuggestionEndReached"}

        await eventually(announced, interval=0.2)
        await world.delete(ended)
        await world.until_names("Trial")

    async def test_goal_is_judged_by_the_metric_strategy(self, world):
        objective = {
            "type": "maximize",
            "goal": 0.8,
            "objectiveMetricName": "acc",
            "metricStrategies": [{"name": "acc", "value": "latest"}],
        }

        ended = await world.run(
            experiment('echo acc=0.9; echo "acc=$1"', ["0.7"], objective=objective)
        )

        assert outcome(ended)[1] == "ExperimentMaxTrialsReached"
        assert best(ended) == ("0.7", "0.7")
        (metric,) = status_of(ended)["currentOptimalTrial"]["observation"]["metrics"]
        assert metric == {"name": "acc", "min": "0.7", "max": "0.9", "latest": "0.7"}

    async def test_reaching_the_goal_starts_no_more_trials(self, world):
        objective = {"type": "minimize", "goal": 0, "objectiveMetricName": "loss"}
        obj = experiment("echo loss=0", "abc", objective=objective, parallelTrialCount=1)

        ended = await world.run(obj)

        assert outcome(ended)[:2] == ("Succeeded", "ExperimentGoalReached")
        assert len(await world.trials()) == 1

    async def test_experiment_whose_trials_all_fail_says_what_they_share(self, world):
        ended = await world.run(experiment("kill -ILL $$$$; exit 132", "ab"))

        kind, _, message = outcome(ended)
        assert kind == "Failed"
        assert "2 of 2 trials: worker-0 exited with code 132 (SIGILL)" in message
        assert "AVX" in message
        assert all("SIGILL" in trial.cause.message for trial in await world.trials())

    async def test_trials_with_no_usable_value_end_and_the_search_goes_on(self, world):
        lines = ["loss=nan", "kl_loss=0.1", "loss=2"]

        ended = await world.run(experiment('echo "$1"', lines, maxFailedTrialCount=2))

        assert outcome(ended)[0] == "Succeeded"
        assert best(ended)[0] == "loss=2"
        assert status_of(ended)["trialMetricsUnavailable"] == 2
        causes = {trial.assignments["x"]: trial.cause for trial in await world.trials()}
        assert causes["loss=nan"].reason == "Diverged"
        assert "kl_loss" in causes["kl_loss=0.1"].message

    async def test_only_the_attempt_that_succeeded_counts(self, world):
        script = (
            f"[ -e /scratch/ran ] || {{ touch /scratch/ran; echo loss=0.1; exit 1; }}; {REPORT}"
        )
        worker = replica(container(script, X, **SCRATCH_MOUNT), restart="OnFailure", **SCRATCH)

        ended = await world.run(experiment(tfjob(Worker=worker), ["0.5"]))

        assert best(ended) == ("0.5", "0.5")

    async def test_only_the_primary_pod_is_read(self, world):
        script = f'case "$TF_CONFIG" in *\'"index":0\'*) {REPORT};; *) echo loss=0;; esac'
        job = tfjob(
            spec={"successPolicy": "AllWorkers"}, Worker=replica(container(script, X), replicas=2)
        )

        ended = await world.run(experiment(job, ["0.5"], template={"retain": True}))

        assert best(ended) == ("0.5", "0.5")
        sidecars = [len(pod["spec"].get("initContainers") or []) for pod in await world.list("Pod")]
        assert sidecars == [2, 0]

    async def test_container_that_never_exits_does_not_hold_the_trial(self, world):
        worker = replica(container(REPORT, X), container(FOR_EVER, name="proxy"))

        ended = await world.run(experiment(tfjob(Worker=worker), ["0.5"]))

        assert best(ended) == ("0.5", "0.5")
        await world.until_names("Pod")

    async def test_retained_trial_frees_the_replicas_that_never_exit(self, world):
        chief = replica(container(REPORT, X))
        job = tfjob(Chief=chief, PS=replica(FOR_EVER), Worker=replica(FOR_EVER))

        ended = await world.run(experiment(job, ["0.5"], template={"retain": True}))

        assert best(ended) == ("0.5", "0.5")
        await world.until_names("Pod", f"{(await world.first_trial()).name}-chief-0")

    async def test_time_to_live_waits_for_the_result(self, world):
        policy = {"runPolicy": {"ttlSecondsAfterFinished": 0, "cleanPodPolicy": "All"}}
        job = tfjob(spec=policy, Worker=replica(container(REPORT, X)))

        ended = await world.run(experiment(job, ["0.5"], template={"retain": True}))

        assert best(ended) == ("0.5", "0.5")
        await world.until_names("TFJob")

    async def test_trial_waits_for_an_evaluator_that_ends_after_the_chief(self, world):
        evaluator = world.gated(container(f"{AT_THE_GATE}; {REPORT}", X))
        job = tfjob(Chief=replica("true"), Evaluator=evaluator)
        template = {"primaryPodLabels": {labels.REPLICA_TYPE: "evaluator"}}
        obj = await world.create(experiment(job, ["0.5"], template=template))
        trial = await world.first_trial()

        waiting = await world.until_condition(trial.object, "Waiting", "Collecting")
        world.open_gate()

        assert "evaluator-0" in waiting["message"]
        assert best(await world.ended(obj)) == ("0.5", "0.5")

    async def test_evaluator_that_exits_0_when_deleted_gives_no_early_value(self, world):
        script = f"trap 'exit 0' TERM; echo loss=9; {AT_THE_GATE}; {REPORT}"
        job = tfjob(Chief=replica("true"), Evaluator=world.gated(container(script, X)))
        template = {"primaryPodLabels": {labels.REPLICA_TYPE: "evaluator"}}
        obj = await world.create(experiment(job, ["0.5"], template=template))
        trial = await world.first_trial()
        await world.until_condition(trial.object, "Waiting", "Collecting")
        await world.until_output(f"{trial.name}-evaluator-0", "loss=9")

        await world.delete(await world.get("Pod", f"{trial.name}-evaluator-0"))
        await world.until("Trial", trial.name, lambda found: status_of(found)["reruns"] == 1)
        world.open_gate()

        assert best(await world.ended(obj)) == ("0.5", "0.5")

    async def test_deleted_trial_is_replaced_even_when_the_grid_had_run_out(self, world):
        job = tfjob(Worker=world.gated(container(f"{AT_THE_GATE}; {REPORT}", X)))
        obj = await world.create(experiment(job, ["1", "2"], maxTrialCount=5))
        await world.until("Experiment", "search", lambda found: status_of(found).get("trials") == 2)

        await world.delete((await world.first_trial()).object)
        world.open_gate()

        await world.ended(obj)
        assert sorted(trial.score for trial in await world.trials()) == [1, 2]

    async def test_value_reaches_the_trainer_as_one_unchanged_argument(self, world):
        value = "a 'b' \"c\" $(x) $$ ; `d`\nkey: e"
        script = 'printf "%s|%s|%s" "$1" "$V" "$#"; echo; echo loss=1'
        trainer = container(
            script, X, env=[{"name": "x", "value": "no"}, {"name": "V", "value": X}]
        )
        job = tfjob(Worker=replica(trainer))

        await world.run(experiment(job, [value], template={"retain": True}))

        output = await world.output(f"{(await world.first_trial()).name}-worker-0")
        assert output == f"{value}|{value}|1\nloss=1\n"

    async def test_references_that_are_not_ours_are_left_alone(self, world):
        script = 'A=7; cat <<END\n${A} $(POD_NAME) {{inputs.x}}\nEND\necho "loss=$1"\n'
        name = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
        worker = replica(container(script, X, env=[name]), replicas=X)
        job = tfjob(spec={"successPolicy": "AllWorkers"}, Worker=worker)

        await world.run(experiment(job, ["2"], template={"retain": True}))

        pods = await world.names("Pod")
        assert len(pods) == 2
        for pod in pods:
            assert await world.output(pod) == f"7 {pod} {{{{inputs.x}}}}\nloss=2\n"

    async def test_command_written_for_katibs_shell_runs_with_its_value_quoted(self, world):
        trainer = container("") | {"command": ["echo", X, "&&", "echo", "loss=1"]}

        await world.run(
            experiment(tfjob(Worker=replica(trainer)), ["a;  b"], template={"retain": True})
        )

        assert (
            await world.output(f"{(await world.first_trial()).name}-worker-0") == "a;  b\nloss=1\n"
        )

    async def test_long_name_that_starts_with_a_digit_is_tuned(self, world):
        ended = await world.run(experiment(REPORT, ["0.5"], name="7" + "x" * 59))

        assert best(ended) == ("0.5", "0.5")

    async def test_spec_that_only_the_controller_can_fault_fails_before_any_pod(self, world):
        algorithm = {"algorithmName": "grid", "algorithmSettings": [{"name": "sed", "value": "1"}]}

        ended = await world.run(experiment(REPORT, algorithm=algorithm))

        kind, reason, message = outcome(ended)
        assert (kind, reason) == ("Failed", "InvalidSpec")
        assert "spec.algorithm.algorithmSettings[0]" in message
        assert await world.names("Trial") == []

    async def test_raised_budget_resumes_a_long_running_experiment(self, world):
        ended = await world.run(
            experiment(REPORT, "321", maxTrialCount=1, resumePolicy="LongRunning")
        )

        await world.edit(ended, lambda spec: spec.update(maxTrialCount=3))

        def is_over(obj):
            return status_of(obj)["trialsSucceeded"] == 3 and outcome(obj)[0] == "Succeeded"

        assert best(await world.until("Experiment", "search", is_over))[0] == "1"

    async def test_suspended_experiment_lets_its_trial_finish_and_starts_no_other(self, world):
        job = tfjob(Worker=world.gated(container(f"{AT_THE_GATE}; {REPORT}", X)))
        obj = await world.create(experiment(job, "123", parallelTrialCount=1))
        await world.first_trial()

        await world.edit(obj, lambda spec: spec.update(suspend=True))
        await world.until_condition(obj, "Suspended")
        world.open_gate()

        held = await world.until("Experiment", "search", lambda o: status_of(o)["trialsSucceeded"])
        assert (outcome(held)[0], status_of(held)["trials"]) == ("Suspended", 1)
        await world.edit(obj, lambda spec: spec.update(suspend=False))
        assert best(await world.ended(obj)) == ("1", "1")

    async def test_stop_kills_the_running_trials_and_keeps_the_result(self, world):
        script = f'[ "$1" = 2 ] && {{ {REPORT}; exit; }}; echo loss=0; {FOR_EVER}'
        obj = await world.create(experiment(script, "123", template={"retain": True}))
        await world.until("Experiment", "search", lambda o: status_of(o).get("trialsSucceeded"))

        await world.edit(obj, lambda spec: spec.update(stop=True))

        ended = await world.ended(obj)
        assert outcome(ended)[:2] == ("Succeeded", "ExperimentStopped")
        assert (best(ended), status_of(ended)["trialsKilled"]) == (("2", "2"), 2)
        await world.until_names("TFJob", *status_of(ended)["succeededTrialList"])

    async def test_time_budget_with_no_result_fails_the_experiment(self, world):
        ended = await world.run(experiment(FOR_EVER, activeDeadlineSeconds=2))

        assert outcome(ended)[:2] == ("Failed", "ExperimentDeadlineReached")
        await world.until_names("Pod")

    async def test_trial_that_runs_too_long_fails_and_frees_its_pods(self, world):
        template = {"activeDeadlineSeconds": 1, "retain": True}

        await world.run(experiment(FOR_EVER, template=template))

        assert (await world.first_trial()).cause.reason == "DeadlineExceeded"
        await world.until_names("Pod")

    @pytest.mark.parametrize(("limit", "reason"), [(1, "TrialSucceeded"), (0, "RetryLimitReached")])
    async def test_trial_whose_job_is_deleted_runs_again_within_its_limit(
        self, world, limit, reason
    ):
        run = {"fieldRef": {"fieldPath": f"metadata.annotations['{labels.TRIAL_RUN}']"}}
        script = f'[ "$RUN" = 1 ] || {{ echo loss=0; {FOR_EVER}; }}; {REPORT}'
        job = tfjob(Worker=replica(container(script, X, env=[{"name": "RUN", "valueFrom": run}])))
        obj = await world.create(experiment(job, ["0.5"], template={"retryLimit": limit}))
        name = (await world.first_trial()).name
        await world.until_output(f"{name}-worker-0", "loss=0")

        await world.delete(await world.get("TFJob", name))

        await world.ended(obj)
        (trial,) = await world.trials()
        assert (trial.cause.reason, trial.score) == (reason, 0 if limit else None)
