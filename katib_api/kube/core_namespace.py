"""The namespace in which pykatib's services run."""

import os


def core_namespace(default: str | None = None) -> str:
    """Return KATIB_CORE_NAMESPACE, which the manifests set in our own pods, or else a default."""
    return os.environ.get("KATIB_CORE_NAMESPACE") or default or "kubeflow"
