"""Keeps an Experiment within its budget, finds its best trial, and ends it.

Start at `reconciler`, which gathers the facts and carries out the pure `decision`, which asks
`reopening` and `kept_result` about one that has ended. `children` builds each Trial,
`trial_folders` says whose files it starts with and where its own are kept, and `checkpoints` does
the same for Katib's `suggestion_trial_dir`.
"""
