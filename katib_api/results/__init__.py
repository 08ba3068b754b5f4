"""The one read model. The command line, the Python API and the UI are thin views of it.

view                      an Experiment with its trials: start here
trial_state, trial_index  one Trial's state, and all of an Experiment's, kept sorted
ranking, pareto, totals   how the controller ranks them, and what it writes to the status
leaderboard, points       how it ranks under a noisy objective: by each point's trials together
noise                     the best's estimate, or the warning that it may be luck, in words
best                      the best trial and the front, read back from that status
baseline                  the first initial trial, and the best trial's gain over it
rows, columns, values     the table of trials, and parameters' values with their types
query, export             that table filtered and sorted, and as CSV, JSON or records
overview, states, hints   an Experiment at a glance, with causes and fields
compute                   the time, GPU hours and steps spent, and saved by early stopping
importance                which parameters matter
detail, pods, curves      one trial in full, read through db_client
files                     a trial's files: the interface that reads them, and notes on them
shell_forms               a trial's values as flags or variables
limits                    what ends it, and what to raise for it to go on
editing, resuming         suspend and stop; resume, and a new budget
revising, accepted        a whole new spec, and the last one that the controller accepted
successor                 how to start warm from it, for an edit that is refused
expiring_cache            keeps curves, importances and the UI's access reviews for a while
schemas, errors           what these return and raise
"""
