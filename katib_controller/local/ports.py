"""Gives each replica's Service address a free port on loopback."""

import random
import socket
import weakref
from collections.abc import Iterable

from katib_api.jobs.registry import FRAMEWORKS
from katib_api.jobs.training.base import LOOPBACK
from katib_api.jobs.training.pytorch import TorchJob
from katib_api.jobs.training.tensorflow import TensorFlowJob
from katib_api.kube.objects import owner_key, owner_uid, uid_of
from katib_api.models.kinds import Object

# Below the ports that the kernel gives to outgoing connections: a trainer takes seconds to bind.
_RANGE = range(15000, 32000)
# A Job or a Pod may set TF_CONFIG or torchrun's variables itself.
_SET_BY_HAND = (TensorFlowJob, TorchJob)


class Ports:
    def __init__(self) -> None:
        self._by_job: dict[str, dict[str, int]] = {}
        self._reserved: dict[int, socket.socket] = {}
        weakref.finalize(self, _close, self._reserved.values())

    def localise(self, pod: Object, variables: dict[str, str]) -> dict[str, str]:
        """Replace the peers' addresses that the operator has set, alike for every pod of a job."""
        own = [framework for name, framework in FRAMEWORKS.items() if owner_key(pod, name)]
        ports = self._by_job.setdefault(owner_uid(pod) or uid_of(pod), {})

        def port_for(address: str) -> int:
            if address not in ports:
                ports[address] = self.free_port()
            return ports[address]

        local = dict(variables)
        for framework in own or _SET_BY_HAND:
            local |= framework.local_variables(variables, port_for)
        return local

    def release(self, job_uid: str) -> None:
        _close(self._reserved.pop(port) for port in self._by_job.pop(job_uid, {}).values())

    def free_port(self) -> int:
        """Return a TCP port that no other run is given for as long as this object keeps it."""
        for port in random.sample(_RANGE, 200):
            # The UDP port of the same number is the reservation, as the trainer must bind this one.
            reservation = socket.socket(type=socket.SOCK_DGRAM)
            with socket.socket() as probe:
                if _can_bind(reservation, port) and _can_bind(probe, port):
                    self._reserved[port] = reservation
                    return port
            reservation.close()
        raise OSError(f"no free port between {_RANGE.start} and {_RANGE.stop}")


def _can_bind(unbound: socket.socket, port: int) -> bool:
    try:
        unbound.bind((LOOPBACK, port))
    except OSError:
        return False
    return True


def _close(sockets: Iterable[socket.socket]) -> None:
    for each in sockets:
        each.close()
