"""The pages for developers name only code that exists."""

import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def quoted(page, pattern):
    names = re.findall(f"`({pattern})`", (ROOT / "docs" / page).read_text())
    assert names
    return sorted(set(names))


CONTROLLER = "|".join(path.name for path in (ROOT / "katib_controller").iterdir())


@pytest.mark.parametrize("name", quoted("architecture.md", rf"(?:katib_\w+|{CONTROLLER})\.[\w.]+"))
def test_the_architecture_names_a_module(name):
    assert importlib.util.find_spec(
        name if name.startswith("katib_") else f"katib_controller.{name}"
    )


@pytest.mark.parametrize("path", quoted("development.md", r"[a-z_]+/[\w/-]+(?:\.py|\.yaml|/)"))
def test_the_developers_page_names_a_file(path):
    assert (ROOT / path).exists()
