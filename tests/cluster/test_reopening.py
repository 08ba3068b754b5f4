"""A kubectl user goes on with an Experiment that has failed."""

from katib_api.kube.objects import status_of
from tests.scenarios.manifests import experiment


async def test_never_is_named_and_a_resumed_experiment_gets_a_new_row(world, kubectl):
    limits = {"maxConsecutiveFailedTrialCount": 1, "parallelTrialCount": 1}
    await world.run(experiment("exit 1", "123", **limits))

    asked = kubectl("annotate", "experiment/search", "katib.kubeflow.org/resume=now")
    void = await world.until("Experiment", "search", lambda obj: status_of(obj).get("warnings"))
    patch = '{"spec": {"resumePolicy": "LongRunning"}}'
    allowed = kubectl("patch", "experiment/search", "--type=merge", "--patch", patch)

    def has_failed_again(obj):
        return status_of(obj)["trialsFailed"] == 2 and status_of(obj).get("completionTime")

    assert "Set resumePolicy: LongRunning" in asked.stderr
    assert "Set resumePolicy: LongRunning" in status_of(void)["warnings"][-1]
    assert allowed.stderr == ""
    assert (
        status_of(await world.until("Experiment", "search", has_failed_again))["reopenCount"] == 1
    )
