"""`katib resume`."""

from katib_api.kube.objects import uid_of
from katib_api.results.states import has_ended
from katib_api.results.view import ExperimentView
from pykatib._client.client import Client
from pykatib._client.resuming import NewLimits, resume
from pykatib._client.target import Target
from pykatib._display.terminal import stderr, text
from pykatib._local.state_folder import StateFolder


async def reopen(
    client: Client, name: str, limits: NewLimits, allow_changed_code: bool
) -> ExperimentView:
    return await resume(client, await client.find_view(name), limits, allow_changed_code)


def go_on(target: Target, name: str, view: ExperimentView) -> int:
    """Run a resumed Experiment here if nothing else does, and return the exit code."""
    root = view.experiment
    if target.is_on_cluster or not (view.idle or has_ended(root)):
        stderr.print(text(f"{name} goes on."))
        return 0
    from pykatib._cli.run import run_stored

    location = StateFolder(target.state).location_of(uid_of(root))
    assert location, "resume() has checked it"
    return run_stored(root, target.state, location)
