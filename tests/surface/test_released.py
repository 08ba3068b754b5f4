import pickle

import pykatib
from tests.surface.facts import present, released


def test_nothing_that_was_released_is_gone_or_changed():
    then = released()
    parts = {line.split()[0] for line in then}
    assert parts == {"python", "command", "resource", "label", "algorithm", "route", "json", "rpc"}

    lost = sorted(set(then) - present())

    assert not lost, "\n".join(["Programs may rely on these. See docs/compatibility.md.", *lost])


def test_a_users_pickle_names_no_private_module():
    for name in ("Float", "Int", "When", "Trial"):
        assert b"_api" not in pickle.dumps(getattr(pykatib, name))
