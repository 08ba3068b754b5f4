"""Which trial another continues, under hyperband and pbt, and which may still be continued.

The second is for keepBest. It must name every trial that the algorithm can yet choose as a parent,
which tests/suggestion/test_parents.py checks against the algorithms themselves.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from katib_api.algorithms.search import (
    ALGORITHMS,
    HyperbandSettings,
    PbtSettings,
    hyperband_round,
    least_resource,
)
from katib_api.jobs.pod_layout import TRIAL_DIR
from katib_api.models import labels
from katib_api.models.experiment import ExperimentSpec
from katib_api.models.tuning import Algorithm, AlgorithmSetting


class PastTrial(NamedTuple):
    """A trial, or the record of one that is about to be created."""

    name: str
    labels: Mapping[str, str]
    # Whether it was stopped, and its loss. None while it has no result.
    rank: tuple[bool, float] | None = None

    def number(self, label: str) -> int:
        text = self.labels.get(label, "")
        return int(text) if text.isdecimal() and len(text) < 19 else -1


def parent_in(trial_labels: Mapping[str, str]) -> str | None:
    """Return the trial that the algorithm has named as this one's parent."""
    return trial_labels.get(labels.HYPERBAND_PARENT) or trial_labels.get(labels.PBT_PARENT)


def needs_checkpoints(algorithm: Algorithm) -> bool:
    spec = ALGORITHMS.find(algorithm.algorithm_name)
    return bool(spec and spec.needs_checkpoints)


def with_trial_dir(algorithm: Algorithm, *, resumable: bool) -> Algorithm:
    """Return the algorithm with KATIB_TRIAL_DIR as the folder of checkpoints that it lacks."""
    if not (resumable and needs_checkpoints(algorithm)) or algorithm.checkpoint_folder is not None:
        return algorithm
    implied = AlgorithmSetting(name="suggestion_trial_dir", value=TRIAL_DIR)
    settings = [*algorithm.algorithm_settings, implied]
    return algorithm.model_copy(update={"algorithm_settings": settings})


def possible_parents(
    spec: ExperimentSpec, trials: Sequence[PastTrial], *, is_running: bool = True
) -> set[str]:
    """Return the trials that a new one may yet continue. `trials` are in order of creation.

    While the Experiment runs, the algorithm may be choosing on a history without the last results.
    """
    built_in = ALGORITHMS.find(spec.algorithm.algorithm_name)
    if not (built_in and built_in.is_scheduler and spec.trial_template.resumable):
        return set()
    match built_in.read_settings(with_trial_dir(spec.algorithm, resumable=True)):
        case HyperbandSettings() as settings:
            resource = next(p for p in spec.parameters if p.name == settings.resource_name)
            plan = hyperband_round(settings, least_resource(resource))
            return set(_promotable([[size for size, _ in rungs] for rungs in plan], trials))
        case PbtSettings() as settings:
            return _exploitable(settings.n_population, trials, is_running)
    raise NotImplementedError(built_in.name)


def _promotable(sizes: list[list[int]], trials: Sequence[PastTrial]) -> Iterator[str]:
    """Yield the best so far of each rung, while the next has room for them."""
    rungs = defaultdict(list)
    for trial in trials:
        place = trial.number(labels.HYPERBAND_BRACKET), trial.number(labels.HYPERBAND_RUNG)
        rungs[place].append(trial)
    for (bracket, rung), members in rungs.items():
        places = sum(sizes[bracket % len(sizes)][rung + 1 : rung + 2])
        if len(rungs.get((bracket, rung + 1), ())) < places and (bracket, rung + 2) not in rungs:
            best = sorted(trial.rank for trial in members if trial.rank)[:places]
            yield from (trial.name for trial in members if trial.rank in best)


def _exploitable(population: int, trials: Sequence[PastTrial], is_running: bool) -> set[str]:
    """Return each member's latest result up to every generation that a member can still have."""
    chains: list[list[PastTrial]] = [[] for _ in range(population)]
    for trial in trials:
        if 0 <= (member := trial.number(labels.PBT_MEMBER)) < population:
            chains[member].append(trial)
    lowest = min(chain[-1].number(labels.PBT_GENERATION) if chain else 0 for chain in chains)
    known = [chain[:-1] for chain in chains] if is_running else chains
    while True:
        found = [trial for chain in known for trial in _latest_results(chain, lowest)]
        found += [chain[-1] for chain in chains if chain]
        # A loser falls back to the generation after that of the winner that it continues.
        reached = min((trial.number(labels.PBT_GENERATION) + 1 for trial in found), default=0)
        if reached >= lowest:
            return {trial.name for trial in found}
        lowest = reached


def _latest_results(chain: list[PastTrial], lowest: int) -> Iterator[PastTrial]:
    """Yield the member's latest result up to each generation from `lowest` on."""
    below = float("inf")
    for trial in reversed(chain):
        generation = trial.number(labels.PBT_GENERATION)
        if trial.rank and generation < below:
            yield trial
            below = generation
            if generation <= lowest:
                return
