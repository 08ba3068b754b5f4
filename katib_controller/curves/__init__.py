"""Knows the trials' learning curves, for the search and for early stopping.

store        reads and caches each Experiment's curves; start here
curve        one trial's curve, and which curves may be compared, as pure functions
live_series  the series by which a running trial is judged
reading      reads a trial's attempts from any collector, and says how often
"""
