"""The built-in early-stopping algorithms, behind Katib's `EarlyStopping` service.

Each spec in `katib_api.algorithms.early_stopping` has a module of its name here, with a `Policy`.
"""
