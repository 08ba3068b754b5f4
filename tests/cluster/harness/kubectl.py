"""Run kubectl from a test, as a cluster's users do."""

import json
import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Kubectl:
    namespace: str | None = None

    def __call__(self, *args, input=None, check=True):
        """Run kubectl and capture its output as text. With `check`, a failure shows that output."""
        scope = ["--namespace", self.namespace] if self.namespace else []
        command = ["kubectl", *scope, *map(str, args)]
        result = subprocess.run(command, input=input or "", capture_output=True, text=True)
        if check and result.returncode:
            raise AssertionError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
        return result

    def apply(self, obj, check=True):
        return self("apply", "--filename", "-", input=json.dumps(obj), check=check)

    def get(self, resource, name=None):
        """Return the object of that name, or else a list of all."""
        if name:
            return json.loads(self("get", resource, name, "--output", "json").stdout)
        return json.loads(self("get", resource, "--output", "json").stdout)["items"]
