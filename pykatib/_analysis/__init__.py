"""Reads a trainer's commands and scripts without running them.

code_files        the entry point: the scripts, modules and config files that a job uses
checkpoint_files  which of the project's checkpoints it would resume from
path_patterns     the paths that its expressions may stand for
trainer_settings  the values of its flags and config files
switches          the true and false values that its parser would misread
"""
