"""The built-in early-stopping algorithms.

Each spec in `katib_api.algorithms.early_stopping` has a module of its name here, with a `Policy`
that gives rules to Katib's `EarlyStopping` service. The exception is `auto`, which answers
`Search.Forecast` with its `verdicts`.
"""
