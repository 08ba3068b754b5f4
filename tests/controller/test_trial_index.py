from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Change
from katib_api.models.kinds import TRIAL
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_api.results.trial_state import FINAL_STATES, RUNNING, in_order
from tests.controller.test_experiment import trial

WORDS = ("run", "fail", "none", "killed", "1", "1.0", "-2", "3", "text")
# A Trial's number, its state or None to delete it, and its owner.
EDITS = st.tuples(st.integers(1, 6), st.sampled_from((*WORDS, None)), st.sampled_from("aab"))


def names(trials):
    return [each.name for each in trials]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(EDITS, max_size=4), max_size=10))
def test_an_index_that_follows_changes_equals_one_read_anew(bursts):
    cache = Cache(None, TRIAL)
    indexes, version = TrialIndexes(cache), 0
    told, revision = {}, 0
    for burst in bursts:
        for number, word, owner in burst:
            version += 1
            obj = trial(number, word or "run")
            obj["metadata"]["resourceVersion"] = str(version)
            obj["metadata"]["ownerReferences"] = [{"uid": owner, "controller": True}]
            cache._apply(Change("updated" if word else "deleted", obj, version))
        index = indexes.of("a", trial(1, "run")["metadata"]["namespace"])
        expected = in_order(cache.children("a"))

        assert list(index.in_order) == expected
        for state in (RUNNING, *FINAL_STATES):
            assert list(index.with_state(state)) == [t for t in expected if t.state == state]
        scored = [t for t in expected if t.score is not None]
        assert index.best(lowest=True) == min(scored, key=lambda t: t.score, default=None)
        assert index.best(lowest=False) == max(scored, key=lambda t: t.score, default=None)
        changed = index.changed_since(revision)
        told = {} if changed is None else told
        told |= {t.name: t.state for t in (expected if changed is None else changed)}
        assert told == {t.name: t.state for t in expected}
        revision = index.revision


def test_only_new_states_count_as_changes():
    index = TrialIndex([trial(1, "run"), trial(2, "run"), trial(3, "run")])
    revision = index.revision

    for obj in (trial(4, "run"), trial(2, "run", "another message"), trial(1, "0.5")):
        index.put(obj)

    assert names(index.changed_since(revision)) == ["t1", "t4"]


def test_a_namesake_voids_what_was_known():
    index = TrialIndex([trial(1, "run")])
    revision, namesake = index.revision, trial(1, "run")
    namesake["metadata"]["uid"] = "another"

    index.put(namesake)

    assert index.changed_since(revision) is None


def test_a_trial_with_a_forged_owner_stays_out_of_the_owners_index():
    cache = Cache(None, TRIAL)
    indexes = TrialIndexes(cache)
    for number, namespace in enumerate(("ours", "theirs", "ours"), 1):
        obj = trial(number, "run")
        obj["metadata"] |= {"namespace": namespace, "resourceVersion": str(number)}
        obj["metadata"]["ownerReferences"] = [{"uid": "a", "controller": True}]
        cache._apply(Change("updated", obj, number))
        indexes.of("a", "theirs")

    assert names(indexes.of("a", "ours").in_order) == ["t1", "t3"]
