"""Skip a test if the machine lacks something that it needs, or fail it in CI."""

import os

import pytest


def require(present, what):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)
