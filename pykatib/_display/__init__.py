"""What the command line and the Python API show.

terminal, status   text that stays text, and an object's state in words
progress           a run as it goes
trial_table, best  trials as a table, and the best of them
compute            what an Experiment has spent and saved
notebook           an Experiment as HTML, and its update in place
plots              plotly figures
short_values       values shortened for those two
"""
