"""Wires the reconcilers together, and runs them as the controller's process.

Start at `controller`, which serves either cluster. `in_cluster` is the process on Kubernetes.
"""
