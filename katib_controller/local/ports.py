"""Gives each replica's Service address a free port on loopback."""

import random
import re
import socket

_SERVICE_ADDRESS = re.compile(r"[a-z0-9-]+\.[a-z0-9-]+\.svc[a-z0-9.-]*:\d+")
_FIRST_WORKER = re.compile(r"[a-z0-9-]+-worker-0:\d+")
_HOST = "127.0.0.1"
# Below the ports that the kernel gives to outgoing connections: a trainer takes seconds to bind.
_RANGE = range(15000, 32000)


class Ports:
    def __init__(self) -> None:
        self._by_job: dict[str, dict[str, int]] = {}

    def localise(self, job_uid: str, variables: dict[str, str]) -> dict[str, str]:
        """Replace the peers' addresses that the operator has set, alike for every pod of a job."""
        ports = self._by_job.setdefault(job_uid, {})

        def port_for(address: str) -> int:
            if address not in ports:
                ports[address] = self.free_port()
            return ports[address]

        local = dict(variables)
        if config := variables.get("TF_CONFIG"):
            local["TF_CONFIG"] = _SERVICE_ADDRESS.sub(lambda m: f"{_HOST}:{port_for(m[0])}", config)
        if "PET_MASTER_ADDR" in variables:
            for prefix in ("", "PET_"):
                local[f"{prefix}MASTER_ADDR"] = _HOST
                local[f"{prefix}MASTER_PORT"] = str(port_for("master"))
        if _FIRST_WORKER.fullmatch(variables.get("PET_RDZV_ENDPOINT", "")):
            local["PET_RDZV_ENDPOINT"] = f"{_HOST}:{port_for('rendezvous')}"
        return local

    def release(self, job_uid: str) -> None:
        self._by_job.pop(job_uid, None)

    def free_port(self) -> int:
        taken = {port for ports in self._by_job.values() for port in ports.values()}
        for port in random.sample(_RANGE, 200):
            if port not in taken and _can_bind(port):
                return port
        raise OSError(f"no free port between {_RANGE.start} and {_RANGE.stop}")


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((_HOST, port))
        except OSError:
            return False
    return True
