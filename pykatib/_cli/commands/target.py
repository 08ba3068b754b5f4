"""What the commands that work on a state folder or a cluster share."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import update_wrapper
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, ParamSpec, TypeVar

import typer

from pykatib._cli.commands.options import Context, State
from pykatib._client.target import Target
from pykatib._local import DEFAULT_STATE

if TYPE_CHECKING:
    from pykatib._client.client import Client

P = ParamSpec("P")
T = TypeVar("T")
OnCluster = Annotated[bool, typer.Option("--cluster", help="Use kubectl's current context.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="Look only here.")]


def with_target(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer four flags in place of the command's first parameter, which they fill in."""

    def run(
        state: State = DEFAULT_STATE,
        cluster: OnCluster = False,
        context: Context = None,
        namespace: Namespace = None,
        **given: Any,
    ) -> None:
        command(Target(state, cluster, context, namespace), **given)

    *flags, _ = signature(run).parameters.values()
    _, *own = (p.replace(kind=p.KEYWORD_ONLY) for p in signature(command).parameters.values())
    vars(run)["__signature__"] = Signature([*flags, *own])
    return update_wrapper(run, command)


def look_up(
    target: Target,
    action: Callable[Concatenate["Client", P], Awaitable[T]],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Open the target, and run an async function with its client and these arguments."""
    import asyncio

    from pykatib._cli.stopping import cleaning_up_on_stop
    from pykatib._client.client import opened

    async def run() -> T:
        # On a cluster, even a look may start a pod.
        with cleaning_up_on_stop() if target.is_on_cluster else nullcontext():
            async with opened(target) as client:
                return await action(client, *args, **kwargs)

    return asyncio.run(run())
