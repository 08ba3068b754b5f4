"""Text in the YAML that pykatib writes is read back as that text."""

from pathlib import Path

import pytest
import yaml

from katib_api.files.documents import parse_documents
from katib_api.files.yaml_writer import dump_documents
from pykatib._draft.command import template_of
from pykatib._draft.writer import draft_text
from tests.api.samples import pod

WORDS = ["null", "Null", "NULL", "~", "", "on", "y", "010", "0x10"]


@pytest.mark.parametrize("word", WORDS)
def test_word_in_a_dumped_object(word):
    obj = pod({"spec.containers.0.args": [word], "spec.subdomain": word})

    (document,) = parse_documents(dump_documents([obj]), Path("pod.yaml"), "a Pod")

    assert document.content == obj


@pytest.mark.parametrize("word", WORDS)
def test_word_in_a_draft(word):
    template = template_of([f"SEED={word}", "train", "--seed", word, "--lr", "0.1"])
    names = {"name": "a", "metric": "loss", "file": "a", "schema": "a", "folder": None}
    text = draft_text(template, direction="minimize", has_curve=True, has_checkpoints=True, **names)

    (document,) = parse_documents(text, Path("a"), "an Experiment")

    # A plain loader does not know where text is wanted, and nor does kubectl.
    for draft in (document.content, yaml.safe_load(text)):
        job = draft["spec"]["trialTemplate"]["trialSpec"]
        (trainer,) = job["spec"]["template"]["spec"]["containers"]
        assert (trainer["env"][0]["value"], trainer["command"][2]) == (word, word)
