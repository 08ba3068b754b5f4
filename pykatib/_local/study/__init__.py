"""Keeps a Study in the state folder, with the controller's rules and none of its services.

session         asks, tells and writes the Experiment's status: start here
opening         stores a Study, or finds the one of its name
objects         its Experiment and Trials, and their commits
proposals       the next values: those given first, then the algorithm's
reports         what one trial has reported, and its result
curves          the learning curves that the algorithms read
metrics_store   curves and tracebacks, in the DB manager's database
early_stopping  whether a trial has fallen behind
idle_reader     a second process that keeps the databases marked as in use
host            the thread that a session lives in
"""
