"""Wires the reconcilers together, and runs them as the controller's process."""
