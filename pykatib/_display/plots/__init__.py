"""The UI's plots as plotly figures, drawn from the same numbers and by the same conventions.

Importing any of these modules imports plotly.

results     history and pareto: a marker for each result
parameters  importance, slice and parallel: the results along each parameter
curves      the learning curves of several trials
scales      where a column's values lie on an axis
style       colours, markers, labels and the layout that they share
"""
