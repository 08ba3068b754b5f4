"""Keeps an Experiment within its budget, finds its best trial, and ends it.

reconciler   gathers the facts and carries out the decision: start here
decision     the pure function of its Trials, its Suggestion and the time
children     builds the Suggestion and the Trials
checkpoints  gives each member of a population its folder of checkpoints
"""
