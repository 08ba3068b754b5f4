"""Keeps an Experiment within its budget, finds its best trial, and ends it.

Start at `reconciler`, which gathers the facts and carries out the pure `decision`. That asks
`reopening` and `kept_result` about an Experiment that has ended, and `paused_trials` which of those
go on. `trial_changes` kills, promotes and resumes Trials. `children` builds each Trial,
`trial_folders` says whose files it starts with and where its own are kept, and `checkpoints` does
the same for Katib's `suggestion_trial_dir`.
"""
