"""A damaged state file gets a clear error, and is left byte for byte as it is."""

import sqlite3
from contextlib import closing

import pytest

from katib_api.kube.interface import ClusterError
from katib_controller.local.integrity import CorruptDatabase, check_integrity
from tests.fixtures.stored import GENERATIONS, unpack_state

FILES = ("objects.db", "metrics.db")
PAGE = 4096


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


def edited(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def overwritten(data, filling):
    third = len(data) // 3
    return data[:third] + filling * third + data[2 * third :]


DAMAGE = {
    "garbage": edited(lambda data: b"not a database. " * 1024),
    "cut in half": edited(lambda data: data[: len(data) // PAGE // 2 * PAGE]),
    "cut by a few bytes": edited(lambda data: data[:-100]),
    "cut to one byte": edited(lambda data: data[:1]),
    "empty": edited(lambda data: b""),
    "zeros in the middle": edited(lambda data: overwritten(data, b"\0")),
    "noise in the middle": edited(lambda data: overwritten(data, b"\xa7")),
    "missing": lambda path: path.unlink(),
}


def broken_row(body):
    return lambda path: execute(path, f"UPDATE objects SET body = {body} WHERE kind = 'Trial'")


CASES = {f"{file} {name}": (file, damage) for file in FILES for name, damage in DAMAGE.items()} | {
    "broken JSON": ("objects.db", broken_row("substr(body, 1, 99)")),
    "other JSON": ("objects.db", broken_row("'[]'")),
}


@pytest.fixture
def killed_state(tmp_path):
    """Its journals hold what a killed runner wrote last."""
    unpack_state(GENERATIONS[-1], tmp_path)
    return tmp_path / ".katib"


@pytest.fixture
def state(killed_state):
    for file in FILES:
        execute(killed_state / file, "PRAGMA wal_checkpoint(TRUNCATE)")
    return killed_state


def contents(state):
    """Not SQLite's shared memory, which it makes anew from the journal."""
    return {p.name: p.read_bytes() for p in state.glob("*.db*") if not p.name.endswith("-shm")}


def test_a_sound_folder_passes_and_is_not_touched_either(killed_state):
    before = contents(killed_state)
    check_integrity(killed_state, thorough=True)
    assert contents(killed_state) == before and before["objects.db-wal"]


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_damage_is_found(state, case):
    file, damage = CASES[case]
    damage(state / file)
    before = contents(state)

    with pytest.raises(ClusterError, match=f"{file} is damaged: .*backup"):
        check_integrity(state, thorough=False)

    assert contents(state) == before


@pytest.mark.parametrize("file", FILES)
def test_an_overwritten_page_is_found_unless_it_was_free(state, file):
    def rows():
        with closing(sqlite3.connect(state / file)) as db:
            return list(db.iterdump())

    sound, sound_rows = (state / file).read_bytes(), rows()
    for start in range(0, len(sound), PAGE):
        (state / file).write_bytes(sound[:start] + b"\xa7" * PAGE + sound[start + PAGE :])
        try:
            check_integrity(state, thorough=True)
        except CorruptDatabase:
            continue
        assert rows() == sound_rows


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("name", ["empty", "missing", "cut to one byte"])
def test_the_journal_of_a_damaged_file_is_kept_too(killed_state, file, name):
    DAMAGE[name](killed_state / file)
    before = contents(killed_state)

    with pytest.raises(ClusterError, match=f"{file} is damaged"):
        check_integrity(killed_state, thorough=True)

    assert contents(killed_state) == before


@pytest.mark.parametrize(
    ("case", "look_up"),
    [
        ("objects.db missing", "get"),
        ("broken JSON", "describe"),
        ("metrics.db empty", "logs"),
        ("metrics.db noise in the middle", "best"),
    ],
)
def test_the_commands_say_so(katib, state, case, look_up):
    file, damage = CASES[case]
    damage(state / file)
    before = contents(state)

    for command in (["run", "interrupted.yaml"], [look_up, "finished"]):
        [error] = katib(*command, expect=2).stderr.splitlines()
        assert f"{file} is damaged" in error and "--state" in error

    assert contents(state) == before
