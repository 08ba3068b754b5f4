"""Adopts the Trials that began under Katib, and sees them to their end.

It builds on `trial`, which knows it only as the `Adopter` of its reconciler.

adopter       that `Adopter`, and its requests to the cluster
decision      the pure decision, where it differs from the ordinary one
katib_trials  which Trials Katib began
katib_pods    what Katib's collector in their pods has done
"""
