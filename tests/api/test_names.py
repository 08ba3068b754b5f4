import re

import pytest

from katib_api.models.names import child_name

PARENTS = [
    "a.b",
    "a-b",
    "a..b",
    "1st",
    "x1st",
    "x" * 62 + "a",
    "x" * 62 + "b",
    "a" * 39 + "-b" * 12,
]


def test_a_name_that_fits_is_plain():
    assert child_name("search", "worker-0") == "search-worker-0"
    assert child_name("x" * 61, "1") == "x" * 61 + "-1"


@pytest.mark.parametrize("limit", [63, 40, 12])
def test_any_parent_gives_valid_names_of_its_own(limit):
    names = [child_name(p, suffix, limit) for p in PARENTS for suffix in ("worker-0", "worker-1")]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", n) and len(n) <= limit for n in names)


def test_a_changed_name_keeps_both_ends():
    assert re.fullmatch(r"x2024-v1-2-[0-9a-f]{8}-ps-0", child_name("2024-v1.2", "ps-0"))
