"""Katib's `katib-config`."""
