"""Reach the DB manager through `kubectl port-forward`."""

import re
import subprocess
from contextlib import contextmanager


@contextmanager
def forwarded_db_manager(host="127.0.0.1"):
    """Yield an address on the node. The DB manager sees its calls as coming from loopback."""
    command = ["kubectl", "--namespace=kubeflow", "port-forward", f"--address={host}"]
    with subprocess.Popen(
        [*command, "service/katib-db-manager", ":6789"], stdout=subprocess.PIPE, text=True
    ) as forward:
        try:
            yield re.search(r"from (\S+)", forward.stdout.readline())[1]
        finally:
            forward.terminate()
