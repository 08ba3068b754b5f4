"""Reads a trainer's commands and scripts without running them.

`code_files` finds the files that a job uses, with the help of `checkpoint_files`, `path_patterns`
and `trainer_settings`. `switches` finds the true and false values that its parser would misread.
`config_files` reads its config files, and compares them with an Experiment's copies.
`training_loop` tells whether it reports a learning curve, and whether it checkpoints.
"""
