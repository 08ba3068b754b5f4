"""The trials that a warm start learns from, whichever tool ran them.

selection    picks a bounded number of one source's trials, and says why others are unused
experiments  reads an earlier Experiment's Trials
tables       reads a table of trials: ours, Optuna's, Ray Tune's or a plain one
columns      finds a table's column for each parameter and metric
optuna_study reads an Optuna study, and matches its objectives with ours
csv_text     reads a CSV as a table, and writes trials as a CSV
"""
