"""Deletes the files of the trials that `spec.artifacts.keepBest` does not keep.

reconciler   marks those Trials Pruned, and then has their files deleted; start here
choice       which trials those are, as a pure function
deletion     deletes folders: through a pod on Kubernetes, and directly on one machine
"""
