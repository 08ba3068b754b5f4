"""Advice for an edit that is refused: how to start a new Experiment warm from this one."""

import json
import re
import shlex
from collections.abc import Container
from typing import NamedTuple, Self

from katib_api.algorithms import ALGORITHMS
from katib_api.algorithms.search import Feature
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object

_LONGEST_NAME = 63


class Successor(NamedTuple):
    """A new Experiment with the edited spec."""

    source: str
    namespace: str
    name: str
    # The edited spec's algorithm, if `auto` has to replace it as it takes no warm start.
    replaced: str | None

    @classmethod
    def of(cls, edited: Object, taken: Container[str] = ()) -> Self:
        source = edited["metadata"]["name"]
        algorithm = str(value_at(edited, "spec", "algorithm", "algorithmName"))
        built_in = ALGORITHMS.find(algorithm)
        is_able = built_in and Feature.WARM_START in built_in.features
        name = _next_name(source)
        while name in taken:
            name = _next_name(name)
        namespace = edited["metadata"].get("namespace") or "default"
        return cls(source, namespace, name, None if is_able else algorithm)

    def advice(self, how: str) -> str:
        """Return the sentence that offers `how`, a command or a call."""
        under = f", under auto as {self.replaced} takes no warm start" if self.replaced else ""
        return f"To start a new Experiment warm from this one{under}:\n  {how}"

    def by_katib_run(self, words: list[str]) -> str:
        """Return the advice for `katib run`, whose file and other options are `words`."""
        own = ["--name", self.name, "--warm-start", self.source]
        algorithm = ["--algorithm", "auto"] if self.replaced else []
        return self.advice(shlex.join(["katib", "run", *words, *own, *algorithm]))

    def by_tune(self) -> str:
        algorithm = ', algorithm="auto", algorithm_settings=None' if self.replaced else ""
        arguments = f'name="{self.name}", warm_start="{self.source}"{algorithm}'
        return self.advice(f"pykatib.tune(..., {arguments})")

    def by_kubectl(self) -> str:
        """Return the advice for an edit that the cluster has stored."""
        spec: Object = {"warmStart": {"experiments": [self.source]}}
        if self.replaced:
            spec["algorithm"] = {"algorithmName": "auto", "algorithmSettings": None}
        metadata = {"name": self.name, "uid": None, "resourceVersion": None}
        patch = json.dumps({"metadata": metadata, "spec": spec}, separators=(",", ":"))
        return self.advice(
            f"kubectl -n {self.namespace} get experiment {self.source} -o json | "
            f"kubectl patch --local -f - --type merge -o json -p '{patch}' | kubectl create -f -"
        )


def _next_name(name: str) -> str:
    """Return `mnist-2` for `mnist`, and `mnist-3` for that."""
    found = re.fullmatch(r"(.+)-([1-9]\d?)", name)
    stem, suffix = (found[1], f"-{int(found[2]) + 1}") if found else (name, "-2")
    return stem[: _LONGEST_NAME - len(suffix)].rstrip("-.") + suffix
