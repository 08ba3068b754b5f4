"""Times what a trial costs beside its training, under pykatib, Optuna and Ray Tune.

digits      the scikit-learn function that is tuned
scripts     each tool's search, as its user would write it; one runs in each timed process
"""
