"""Keeps an Experiment within its budget, finds its best trial, and ends it.

Start at `reconciler`, which gathers the facts and carries out the pure `decision`.
"""
