"""Makes the jobs of different runs take turns at a metrics path that they share.

Within a run the controller does this (`trial.shared_paths`), but it sees no other run's Trials.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from katib_controller.local.peers import POLL_SECONDS, PathClaim, Peers, Usage


class PathClaims:
    def __init__(self, peers: Peers | None) -> None:
        self._peers = peers
        # With the UID of the job.
        self._claims: list[tuple[str, PathClaim]] = []

    @asynccontextmanager
    async def claim(
        self,
        job_uid: str,
        path: Path,
        on_wait: Callable[[str], Awaitable[None]],
        *,
        is_exclusive: bool,
    ) -> AsyncIterator[None]:
        """Wait for the earlier claims of other runs, and hold the path during the block.

        A claim is exclusive if its collector reads whatever is written there, by whomever.
        """
        if (peers := self._peers) is None:
            yield
            return
        async with peers.exclusive():
            # A job's pods share one place in line, as they may wait for each other.
            times = (claim["since"] for uid, claim in self._claims if uid == job_uid)
            since = next(times, time.monotonic())
            own = PathClaim(path=str(path.resolve()), is_exclusive=is_exclusive, since=since)
            self._claims.append((job_uid, own))
            self._publish(peers)
        try:
            said = ""
            while ahead := sorted(o["name"] for o in peers.others() if _is_ahead(o, own)):
                if (obstacle := f"{ahead[0]} writes its metrics to {path} too") != said:
                    await on_wait(said := obstacle)
                await asyncio.sleep(POLL_SECONDS)
            yield
        finally:
            self._claims.remove((job_uid, own))
            self._publish(peers)

    def _publish(self, peers: Peers) -> None:
        peers.publish(Usage(paths=[claim for _, claim in self._claims]))


def path_read_by(collector_arguments: list[str]) -> Path | None:
    """Return the metrics file or the event folder that a collector is given."""
    for argument in collector_arguments:
        flag, _, value = argument.partition("=")
        if flag in ("--file", "--events"):
            return Path(value)
    return None


def _is_ahead(other: Usage, own: PathClaim) -> bool:
    return any(
        claim["since"] < own["since"] and (_reads(claim, own) or _reads(own, claim))
        for claim in other.get("paths", ())
    )


def _reads(reader: PathClaim, writer: PathClaim) -> bool:
    return reader["is_exclusive"] and Path(writer["path"]).is_relative_to(reader["path"])
