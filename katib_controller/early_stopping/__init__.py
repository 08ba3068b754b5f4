"""Stops or pauses the trials that fall behind.

reconciler    looks at each running trial's metrics, and holds them against its rules; start here
rules         asks `medianstop` or `asha` for the present cut-offs
decision      whether a trial meets the rules, as a pure function
forecasts     asks `auto` for an Experiment's verdicts, and carries them out
verdicts      when to ask, and what follows from the answer, as pure functions
last_stretch  which trials get the slots shortly before a deadline
stopping      the status of a trial that either of them ends
"""
