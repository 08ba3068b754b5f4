"""Wires the reconcilers together, and runs them as the controller's process.

controller         creates the caches and the reconcilers, on either cluster
in_cluster         the process on Kubernetes: leader election, probes and shutdown
kind_probe         finds the training kinds whose CRD or RBAC is missing
last_good_config   a copy of katib-config, for when an edit breaks it
prometheus         the metrics
sweeper            deletes the database rows of Trials that are gone
"""
