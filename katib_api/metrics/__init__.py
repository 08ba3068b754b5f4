"""Series of metric values, and the choice of the one that gives a trial its result.

qualifiers       a value's label (split, fold, statistic), and matching names to metrics
accumulator      each series' min, max and latest while an attempt is read
same_step        other metrics' values at the objective's best step
named_values     values that come with their names: JSON and pushed reports
unlisted         the values in a JSON file that no one asked for: recorded, never scored
values           the number in a value, which may be nan or inf
scoring          chooses the series and the attempts that count, and gives the result
summary          attempts as the sidecar's termination message
attempt_order    the order of a trial's attempts
file_baseline    a metrics file before an attempt began
milestones       the counts of reports at which a curve is sent and read at once
curve_reader     reads a curve from the DB manager, for early stopping
"""
