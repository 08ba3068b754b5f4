"""Drafts an Experiment from a training command, for `katib init`.

command  finds the numbers to tune, and replaces them with placeholders
ranges   guesses a range for each
writer   renders the draft as commented YAML
"""
