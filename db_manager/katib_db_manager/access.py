"""Identifies a caller and checks what it may do. Access is granted by namespace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from ipaddress import IPv6Address, ip_address
from urllib.parse import unquote

import grpc

from katib_api.rpc.results_pb2 import TrialRef
from katib_api.rpc.tokens import Grant, Signer
from katib_db_manager.errors import Denied, UnknownCaller

# A mesh proxy forwards other pods' calls from other loopback addresses, such as 127.0.0.6.
_TRUSTED = ("127.0.0.1", "::1")


@dataclass(frozen=True)
class Authorizer:
    """Authorizes calls. With no `namespace_at`, all are allowed, as in Katib."""

    signer: Signer = field(default_factory=Signer)
    # Takes a caller's address and port to its pod's namespace, or raises UnknownCaller.
    namespace_at: Callable[[str, str], str] | None = None

    def authorize_read(self, context: grpc.ServicerContext, *, by_address: bool = False) -> str:
        """Return the namespace to which the caller is confined, or "" for none.

        With `by_address`, a caller that has no token gets the namespace of its pod.
        """
        grant = self._grant(context, by_address=by_address)
        if grant.role == "report":
            raise Denied("A trial's token is only good for reporting its metrics.")
        return grant.namespace

    def authorize_write(self, context: grpc.ServicerContext, *, by_address: bool = False) -> str:
        """Like `authorize_read`, for a call that stores or deletes."""
        grant = self._grant(context, by_address=by_address)
        if grant.role != "all":
            raise Denied("This token is not good for that change.")
        return grant.namespace

    def authorize_report(self, context: grpc.ServicerContext, trial: TrialRef) -> None:
        grant = self._grant(context, by_address=False)
        own = Grant("report", trial.namespace, trial.name, trial.uid)
        if grant not in (own, Grant("all"), Grant("all", trial.namespace)):
            raise Denied(f"This token is not good for the trial {trial.namespace}/{trial.name}.")

    def _grant(self, context: grpc.ServicerContext, *, by_address: bool) -> Grant:
        if self.namespace_at is None:
            return Grant("all")
        for key, value in context.invocation_metadata():
            if key == "authorization":
                if grant := self.signer.verify(str(value).removeprefix("Bearer ")):
                    return grant
                raise UnknownCaller("The token is not one of this installation's.")
        host, port = _host_and_port(context.peer())
        if host in _TRUSTED:
            return Grant("all")
        if not by_address:
            raise UnknownCaller("This call takes a token, or a port forward to the DB manager.")
        return Grant("all", self.namespace_at(host, port))


def _host_and_port(peer: str) -> tuple[str, str]:
    """Parse a peer such as ipv4:10.0.0.7:4242 or ipv6:%5Bfd00::7%5D:4242."""
    host, _, port = unquote(peer).partition(":")[2].rpartition(":")
    address = ip_address(host.strip("[]"))
    return str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address), port
