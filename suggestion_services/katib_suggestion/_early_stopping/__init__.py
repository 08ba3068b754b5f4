"""The built-in early-stopping algorithms, behind Katib's `EarlyStopping` service."""
