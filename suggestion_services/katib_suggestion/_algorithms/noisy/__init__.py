"""What a noisy objective adds to any search: it ends with repeats of the leaders.

stages      fills a batch: start here
plan        when the search gives way to repeats
leaders     the points that can be repeated, with their results
model       a Gaussian process of the points' true losses
refining    the last part of `auto`'s search, which pins down where the optimum lies
repeats     which point each repeat runs
scatter     for a search without the field, the noise that its results show

The first three run in the server, and so import no NumPy.
"""
