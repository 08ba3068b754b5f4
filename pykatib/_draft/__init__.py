"""Drafts an Experiment from a training command, for `katib init`.

`command` and `config_files` fill a `template` with what is to be tuned, within `ranges`. `writer`
renders it. Start at `command`.
"""
