"""Measures the control plane of any cluster that serves the Experiment API, from outside."""
