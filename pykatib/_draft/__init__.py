"""Drafts an Experiment from a training command, for `katib init`. Start at `command`."""
