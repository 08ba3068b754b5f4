"""Parses the metrics in a trainer's output. Pure: bytes in, points out.

_reader                          TextReader, the entry point
_lines, _keywords                cut output into lines, and skip those with no metric's name
_labelled                        the loop over the lines, which adds each value to its series
_notation, _tables, _filters     find a name and its value: as printed, in a column, by a regex
_reports                         the same in a line of `pykatib.callbacks`, with its step
_numbers                         a value's number and unit
_context, _headings, _passes     label a value from its line, the lines above, or its progress bar
_steps                           the epoch or step of a printed value
_matches                         a value with its label, cached by the line's template
_provisional                     holds back values that a later frame or batch may replace
_rule1                           the default notation of scoring rule 1

A *frame* is one rendering of a progress bar. A *pass* is one run through a data set's batches.
"""

from katib_collector.text._reader import TextReader

__all__ = ["TextReader"]
