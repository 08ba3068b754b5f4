"""The last release's functions and pickles mean the same here. It made the constants below."""

import base64
import pickle
import sys

import cloudpickle
import pytest
import yaml

import pykatib
from katib_api.models import labels
from tests.python_api.conftest import SPACE, defined

SCRIPT = """
import functools, penalties, pykatib

class Net:
    size = 1

@functools.cache
def size():
    return Net.size

def train(x):
    pykatib.report(loss=penalties.of(x) + size())
"""
DIGEST = "ec4751963f00e2bb675608d445dc89ac"
# [a Trial, a space]
PICKLE = """
gASV7wEAAAAAAABdlCiMB3B5a2F0aWKUjAVUcmlhbJSTlCmBlH2UKIwEbmFtZZSMEXNoLWM1ZGFkLWlzdXBlaTNrlIwGbnVtYmVy
lEsBjAVzdGF0ZZSMCVN1Y2NlZWRlZJSMCnBhcmFtZXRlcnOUfZSMAXiUSwFzjAV2YWx1ZZRHP/AAAAAAAACMCGZlYXNpYmxllIiM
B21ldHJpY3OUfZSMBGxvc3OURz/wAAAAAAAAc4wHbWVzc2FnZZSMAJSMB3N0YXJ0ZWSUjAhkYXRldGltZZSMCGRhdGV0aW1llJOU
QwoH6gwfAiYTAAAAlGgWjAh0aW1lem9uZZSTlGgWjAl0aW1lZGVsdGGUk5RLAEsASwCHlFKUhZRSlIaUUpSMBWVuZGVklGgYQwoH
6gwfAiYTAAAAlGghhpRSlHVifZQojAFhlGgBjAVGbG9hdJSTlCmBlH2UKIwDbG93lEsBjARoaWdolEsCjANsb2eUiIwEc3RlcJRO
dWKMAWKUaAGMBFdoZW6Uk5QpgZR9lCiMCXBhcmFtZXRlcpRoKYwGdmFsdWVzlF2USwFhjAZkb21haW6UaAGMA0ludJSTlCmBlH2U
KGguSwFoL0sCaDCJaDFOdWKMB2RlZmF1bHSUjAhidWlsdGluc5SMCEVsbGlwc2lzlJOUdWJ1ZS4=
"""


@pytest.mark.skipif(
    sys.version_info[:2] != (3, 11) or not cloudpickle.__version__.startswith("3.1."),
    reason="under another Python or cloudpickle, it counts as another function",
)
def test_a_function_with_a_module_of_its_own_keeps_its_digest(tmp_path, monkeypatch):
    (tmp_path / "penalties.py").write_text("def of(x): return 10 * x\n")
    monkeypatch.syspath_prepend(tmp_path)

    written = pykatib.Experiment.build(defined(SCRIPT), SPACE, minimize="loss").to_yaml()

    assert yaml.safe_load(written)["metadata"]["annotations"][labels.FUNCTION_DIGEST] == DIGEST


def test_a_pickled_trial_and_space_open():
    trial, space = pickle.loads(base64.b64decode(PICKLE))

    assert isinstance(trial, pykatib.Trial) and "Succeeded" in repr(trial)
    assert (trial.parameters, trial.value, trial.partial) == ({"x": 1}, 1.0, False)
    assert space == {
        "a": pykatib.Float(1, 2, log=True),
        "b": pykatib.When("a", [1], pykatib.Int(1, 2)),
    }
