"""Lets a trial start a search of its own, and stops searches that would start each other for ever.

A script that tunes itself, with no `__main__` guard around the call, is the usual cause.
"""

import hashlib
import json
import os
import re

from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from pykatib._errors import BadInput
from pykatib._packaging.embedding import digest_of

# A digest of the trainer of each search that this process is a trial of.
_VARIABLE = "KATIB_ENCLOSING_TRAINERS"
_MAX_DEPTH = 2


def refuse_recursion(experiment: Object) -> None:
    enclosing = _enclosing()
    if _trainer_digest(experiment) in enclosing or len(enclosing) >= _MAX_DEPTH:
        raise BadInput(
            "a trial has started the search that it is part of, or a third one deep. Put the call "
            "to pykatib under `if __name__ == '__main__':`, or in a script that is not the trainer."
        )


def runner_environment(experiment: Object) -> dict[str, str]:
    """Return the environment of the Experiment's runner, which its trials inherit."""
    return {**os.environ, _VARIABLE: " ".join([*_enclosing(), _trainer_digest(experiment)])}


def _enclosing() -> list[str]:
    return os.environ.get(_VARIABLE, "").split()


def _trainer_digest(experiment: Object) -> str:
    trainer = digest_of(experiment) or value_at(experiment, "spec", "trialTemplate", "trialSpec")
    # A trial sees the project under another path, so folders do not count.
    text = re.sub(r'/[^"]*/', "", json.dumps(trainer, sort_keys=True))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
