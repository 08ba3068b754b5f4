"""Stops the trials that fall behind.

reconciler   polls each running trial's metrics, and writes its result; start here
rules        asks the built-in algorithm for the present cut-offs
live_series  the series by which a running trial is judged
decision     whether those meet the rules, as a pure function
"""
