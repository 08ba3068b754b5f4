"""Deletes the rows of Trials that went while the controller or the DB manager was down."""

import asyncio
import logging

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.rpc.results_pb2 import TrialRef
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable

log = logging.getLogger(__name__)

_EVERY_SECONDS = 3600


class Sweeper:
    """Deletes orphaned rows. `trials` must hold all Trials of `namespace`, or of the cluster."""

    def __init__(self, trials: Cache, results: ResultsClient, namespace: str | None) -> None:
        self._namespace = namespace
        self._trials = trials
        self._results = results
        self._missed_before: set[tuple[str, str, str]] = set()

    async def run(self) -> None:
        await self._trials.synced.wait()
        while True:
            try:
                await self.sweep()
            except ResultsUnavailable as error:
                log.info("orphaned rows will be swept later: %s", error)
            await asyncio.sleep(_EVERY_SECONDS)

    async def sweep(self) -> None:
        """Delete the rows whose Trial is missing in two sweeps. One may fall during a restore."""
        listed = await self._results.stored_trials()
        stored = [ref for ref in listed if self._namespace in (None, ref.namespace)]
        present = self._trials.all()
        uids, names = set(map(uid_of, present)), set(map(name_of, present))

        def has_trial(ref: TrialRef) -> bool:
            if ref.uid:
                return ref.uid in uids
            if ref.namespace:
                return bool(self._trials.get(Key(ref.namespace, ref.name)))
            return ref.name in names

        missed = {(ref.namespace, ref.name, ref.uid) for ref in stored if not has_trial(ref)}
        orphans, self._missed_before = missed & self._missed_before, missed
        for namespace, name, uid in orphans:
            await self._results.delete(TrialRef(namespace=namespace, name=name, uid=uid))
        if orphans:
            log.info("swept the rows of %d Trials that are gone", len(orphans))
