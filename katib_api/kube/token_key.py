"""The key that signs the DB manager's tokens. The manifests ship its Secret empty."""

import base64
import secrets
from contextlib import suppress

from katib_api.kube.interface import Cluster, ClusterError, Conflict, Key
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import SECRET
from katib_api.rpc.tokens import Signer

_NAME = "katib-token-key"


async def shared_signer(cluster: Cluster, namespace: str) -> Signer:
    """Return a signer with the key in the Secret. The first service to start generates it."""
    while True:
        secret = await cluster.get(SECRET, Key(namespace, _NAME))
        if secret is None:
            raise ClusterError(
                f"{namespace} has no Secret {_NAME}. Apply the manifests again, or run "
                f"`kubectl -n {namespace} create secret generic {_NAME}`"
            )
        if key := value_at(secret, "data", "key"):
            return Signer(base64.b64decode(key))
        data = {"key": base64.b64encode(secrets.token_bytes(32)).decode()}
        with suppress(Conflict):
            await cluster.update(SECRET, {**secret, "data": data})
