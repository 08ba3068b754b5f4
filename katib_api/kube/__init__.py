"""One small interface to a cluster, with Kubernetes and this machine behind it."""
