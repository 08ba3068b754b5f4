"""The trials that an Experiment borrows from earlier ones.

They are read once and then kept in memory, so deleting a source takes nothing from a search that
is under way. They are not copied into any object: after a restart they are read again, and the
Experiment says what could be borrowed then.
"""

import logging
from collections.abc import Callable, Sequence

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Cluster, Key, Selector
from katib_api.kube.objects import name_of, owner_uid, uid_of
from katib_api.models import labels
from katib_api.models.experiment import Experiment, ExperimentSpec, ExperimentStatus
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.problems import Problem, field_name, quote
from katib_api.results.trial_index import TrialIndexes
from katib_api.results.trial_state import in_order
from katib_controller.runtime.events import Recorder
from katib_controller.suggestion.loans import Loan, ending_of, lend, share

log = logging.getLogger(__name__)

_SOURCES = ("spec", "warmStart", "experiments")


class WarmStarts:
    def __init__(
        self, cluster: Cluster, experiments: Cache, indexes: TrialIndexes, recorder: Recorder
    ) -> None:
        self._cluster = cluster
        self._experiments = experiments
        self._indexes = indexes
        self._recorder = recorder
        # By borrower, and then by the source's name.
        self._loans: dict[Key, dict[str, Loan]] = {}
        self._listeners: list[Callable[[Key], None]] = []
        experiments.on_change(self._note_ending)
        experiments.on_removal(self._forget)

    def on_source_end(self, listener: Callable[[Key], None]) -> None:
        """`listener` is called with each borrower's key."""
        self._listeners.append(listener)

    async def of(self, obj: Object, experiment: Experiment) -> list[Loan]:
        """A loan stays the same object until its source ends anew."""
        names = experiment.spec.warm_start.experiments if experiment.spec.warm_start else []
        loans = self._loans.setdefault(Key.of(obj), {}) if names else {}
        for name in names:
            key = Key(obj["metadata"]["namespace"], name)
            old, watched = loans.get(name), self._experiments.get(key)
            if old is None or (watched and ending_of(watched) not in (None, old.ending)):
                new = await self._borrow(key, experiment.spec)
                if loans.get(name) is old:
                    loans[name] = new
                    self._announce(obj, new)
        return [loans[name] for name in names]

    async def _borrow(self, key: Key, spec: ExperimentSpec) -> Loan:
        try:
            return await self._read(key, spec)
        except (AttributeError, KeyError, TypeError) as error:
            # Nothing checks a status that was edited by hand, and it must not hold up a borrower.
            message = (
                f"a Trial of {quote(key.name)} cannot be read ({error!r}), so none is borrowed"
            )
            return Loan(key.name, shortfalls=[Problem((), message, "Delete that Trial.")])

    async def _read(self, key: Key, spec: ExperimentSpec) -> Loan:
        if source := self._experiments.get(key):
            trials = self._indexes.of(uid_of(source)).in_order
        elif source := await self._cluster.get(EXPERIMENT, key):
            # On one machine, the caches hold only this controller's own run.
            of_source = Selector(key.namespace, {labels.EXPERIMENT: key.name}, run=uid_of(source))
            listed = (await self._cluster.list(TRIAL, of_source)).items
            trials = in_order([trial for trial in listed if owner_uid(trial) == uid_of(source)])
        else:
            message = f"there is no Experiment {quote(key.name)}, so nothing is borrowed from it"
            fix = "It must be in the same namespace, and on one machine in the same state folder."
            return Loan(key.name, shortfalls=[Problem((), message, fix)])
        return lend(source, trials, spec, share(spec))

    def _announce(self, obj: Object, loan: Loan) -> None:
        for shortfall in loan.shortfalls:
            log.warning("The warm start of %s: %s", name_of(obj), shortfall)
        if loan.trials:
            message = f"Borrowed {len(loan.trials)} of the trials of {loan.source}."
            self._recorder.record(obj, "WarmStarted", message)

    def _note_ending(self, obj: Object) -> None:
        if ending_of(obj) is None:
            return
        self._forget(obj)
        namespace, name = Key.of(obj)
        for borrower, loans in self._loans.items():
            if borrower.namespace == namespace and name in loans:
                for listener in self._listeners:
                    listener(borrower)

    def _forget(self, obj: Object) -> None:
        self._loans.pop(Key.of(obj), None)


def show_loans(status: ExperimentStatus, loans: Sequence[Loan]) -> None:
    """The warnings about loans take the place of earlier ones."""
    status.borrowed_trials = {loan.source: len(loan.trials) for loan in loans}
    ours = f"{field_name(_SOURCES)}["
    warnings = [warning for warning in status.warnings or () if not warning.startswith(ours)]
    for index, loan in enumerate(loans):
        warnings += [str(shortfall.under(*_SOURCES, index)) for shortfall in loan.shortfalls]
    status.warnings = warnings or None
