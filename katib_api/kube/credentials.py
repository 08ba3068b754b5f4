"""The API server's address and our credentials, from a kubeconfig or a pod's service account.

The official client's synchronous loaders read them, because every version of the client has those.
They may run an exec plugin or renew an OIDC token, so they are called in a thread.
"""

import asyncio
import os
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from kubernetes.client import Configuration
from kubernetes.config.incluster_config import InClusterConfigLoader
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from katib_api.kube.interface import ClusterError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_EXPIRY_CHECK_SECONDS = 30


class Credentials:
    def __init__(self, loader: Any, namespace: str, proxy: str | None = None) -> None:
        self._loader = loader
        self._settings = settings = Configuration()
        loader.load_and_set(settings)
        self.namespace = namespace
        self.proxy = proxy
        self.host: str = settings.host
        self.tls_server_name: str | None = settings.tls_server_name
        self.has_client_certificate = bool(settings.cert_file)
        self.ssl_context = _ssl_context(settings)
        self._checked_at = time.monotonic()
        self._renewing = asyncio.Lock()

    @classmethod
    async def load(cls, context: str | None) -> Self:
        """Load the pod's service account if in a pod, unless a kubeconfig or context is named."""
        path = os.environ.get("KUBECONFIG")
        with _loader_errors():
            if "KUBERNETES_SERVICE_HOST" in os.environ and not path and not context:
                return await asyncio.to_thread(cls._from_service_account)
            return await asyncio.to_thread(cls._from_kubeconfig, path or "~/.kube/config", context)

    @classmethod
    def _from_service_account(cls) -> Self:
        namespace = ""
        with suppress(OSError):
            namespace = (_SERVICE_ACCOUNT / "namespace").read_text().strip()
        files = (str(_SERVICE_ACCOUNT / name) for name in ("token", "ca.crt"))
        return cls(InClusterConfigLoader(*files), namespace or "default")

    @classmethod
    def _from_kubeconfig(cls, paths: str, context: str | None) -> Self:
        files = KubeConfigMerger(paths)
        if files.config is None:
            raise FileNotFoundError(f"there is no file {paths}")
        # Of several files, kubectl heeds the first that names a context, and the loader the last.
        named = (file.get("current-context") for file in files.config_files.values())
        context = context or next(filter(None, named), None)
        loader = KubeConfigLoader(
            files.config, context, config_base_path=None, config_persister=files.save_changes
        )
        current = loader.current_context["context"]
        cluster = files.config["clusters"].get_with_name(current["cluster"])["cluster"]
        # Older loaders ignore proxy-url.
        return cls(loader, current.get("namespace", "default"), cluster.safe_get("proxy-url"))

    async def authorization(self) -> str | None:
        """Return the Authorization header, after renewing a token that is about to expire."""
        renew_if_expiring = self._settings.refresh_api_key_hook
        if renew_if_expiring and time.monotonic() - self._checked_at >= _EXPIRY_CHECK_SECONDS:
            self._checked_at = time.monotonic()
            await self._renew(renew_if_expiring, self._header)
        return self._header

    async def reload(self, rejected: str | None) -> None:
        """Get a new token in place of the Authorization header that the API server rejected."""
        await self._renew(self._loader.load_and_set, rejected)

    async def _renew(self, load: Callable[[Any], None], stale: str | None) -> None:
        async with self._renewing:
            # Requests that fail together run the exec plugin once.
            if self._header == stale:
                with _loader_errors():
                    await asyncio.to_thread(load, self._settings)

    @property
    def _header(self) -> str | None:
        # Its key differs between versions of the client, and a token file may end in a newline.
        return next(map(str.strip, self._settings.api_key.values()), None)


def _ssl_context(settings: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@contextmanager
def _loader_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The loaders pass on whatever their parsers raise.
        raise ClusterError(
            f"cannot load the Kubernetes configuration: {error}. Check KUBECONFIG and the "
            "context's name with `kubectl config get-contexts`"
        ) from error
