"""Adopts the Trials that began under Katib, and sees them to their end.

It builds on `trial`, which knows it only as the `Adopter` of its reconciler. Start at `adopter`.
"""
