"""Metrics in the columns of a table, whose header row names them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from katib_api.metrics.qualifiers import FOLDS, MetricQuery
from katib_api.rpc.results_pb2 import Series
from katib_collector.text import _numbers as numbers
from katib_collector.text._context import Span
from katib_collector.text._matches import LineContext, ValueMatch
from katib_collector.text._notation import names_in

# Ultralytics draws a progress bar at the end of its header row and of its rows.
_BAR = re.compile(rb":[ ]+\d+%[| ].*", re.DOTALL)
_RULES = re.compile(rb"[|,;\t]|\xe2\x94[\x82\x83]|\xe2\x95\x91")
_CELL_BETWEEN_RULES = re.compile(rb"[^|,;\t\r\n ](?:[^|,;\t\r\n]*[^|,;\t\r\n ])?|(?<=,)(?=[,\r\n])")
_COLUMN_GAP = re.compile(rb"  |[|\t]|\xe2\x94")
_WORD = re.compile(rb"\S+")
_WORDS = re.compile(rb"\S+(?: \S+)*")
_NUMERIC = re.compile(rb"[+-]?\.?\d|(?i:nan|inf)\Z")
_NUMBER = re.compile(rb"(?P<value>%b|%b)[%%kKMG*]?" % (numbers.FINITE, numbers.NOT_FINITE))
_ALPHANUMERIC = re.compile(rb"[A-Za-z0-9]")
# The columns, beside the first, whose text labels a row.
_NAMING = (b"split", b"phase", b"mode", b"set", b"model")
_LONGEST_ROW = 2000
# A table goes on past this many lines of something else.
_MAX_OTHER_LINES = 50


@dataclass
class Table:
    """The current table's header row. The field names are keys in a bookmark file."""

    header: str = ""
    rows: int = 0
    lines_since_row: int = 0

    def try_header(self, line: bytes) -> None:
        """Take a line that has a metric's name and no value as the header, if it may be one."""
        ways = _cells(line)
        is_header = b"=" not in line and any(
            not any(_NUMERIC.match(line, *cell) for cell in cells) for cells in ways
        )
        if is_header and len(line) <= _LONGEST_ROW:
            self.header, self.rows, self.lines_since_row = line.decode("latin-1"), 0, 0

    def find(self, line: bytes, queries: Sequence[MetricQuery]) -> list[ValueMatch]:
        """Return a line's values if it is a row. The table ends where its rows plainly do."""
        if not _ALPHANUMERIC.search(line) or len(line) > _LONGEST_ROW:
            return []
        header = self.header.encode("latin-1")
        has_gaps = b"," in header or _COLUMN_GAP.search(header)
        is_alike = bool(_RULES.search(_BAR.sub(b"", header))) == bool(
            _RULES.search(_BAR.sub(b"", line))
        )
        for titles, cells in product(_cells(header), _cells(line)) if is_alike else ():
            name, columns = _align(titles, cells)
            numeric = sum(bool(_NUMERIC.match(line, *cell)) for _, cell in columns)
            # Words with single spaces are a sentence, unless nothing but numbers follows.
            if (2 * numeric >= len(titles)) if has_gaps else numeric == len(cells) == len(titles):
                self.rows, self.lines_since_row = self.rows + 1, 0
                row = [(header[slice(*title)], cell) for title, cell in columns]
                return _read_row(line, line[slice(*name)], row, queries)
            if not numeric and len(cells) == len(titles) and _COLUMN_GAP.search(line.strip()):
                self.header = ""  # Another table's.
        self.lines_since_row += 1
        if not self.rows or self.lines_since_row > _MAX_OTHER_LINES:
            self.header = ""
        return []


def column_names(text: bytes) -> Iterator[str]:
    """Yield the titles of the columns of numbers in some lines."""
    lines = filter(_ALPHANUMERIC.search, text.splitlines())
    for header, row in pairwise(line for line in lines if len(line) <= _LONGEST_ROW):
        if not _COLUMN_GAP.search(header.strip()):
            continue
        for titles, cells in zip(_cells(header), _cells(row), strict=False):
            if len(titles) == len(cells) and not any(_NUMERIC.match(header, *t) for t in titles):
                pairs = zip(titles, cells, strict=True)
                found = (header[a:b] for (a, b), cell in pairs if _NUMBER.fullmatch(row, *cell))
                yield from (title[:64].decode(errors="replace") for title in found)


def _cells(line: bytes) -> list[list[Span]]:
    """Return the ways to cut a line into cells, the likeliest first."""
    line = _BAR.sub(b"", line)
    patterns = [_CELL_BETWEEN_RULES] if _RULES.search(line) else [_WORDS, _WORD]
    # A box's rule has three bytes, as its replacement does, so the offsets hold.
    line = _RULES.sub(lambda rule: rule[0] if len(rule[0]) == 1 else b" | ", line)
    ways = ([cell.span() for cell in pattern.finditer(line)] for pattern in patterns)
    return [cells for cells in ways if len(cells) > 1]


def _align(titles: list[Span], cells: list[Span]) -> tuple[Span, list[tuple[Span, Span]]]:
    """Return a row's name if it has one, and each title with its cell."""
    if len(cells) == len(titles):
        return (0, 0), list(zip(titles, cells, strict=True))
    # With a cell more or less, as for a mark on the best row, its place on the line decides.
    under = [[cell for cell in cells if cell[0] < end and start < cell[1]] for start, end in titles]
    columns = [(title, own[0]) for title, own in zip(titles, under, strict=True) if len(own) == 1]
    is_aligned = len({cell for _, cell in columns}) == len(columns) >= len(titles) - 1
    if not is_aligned or len(cells) > len(titles) + 2:
        return (0, 0), []
    before = [cell for cell in cells if cell < columns[0][1]]
    return ((before[0][0], before[-1][1]) if before else (0, 0)), columns


def _read_row(
    line: bytes,
    name_of_row: bytes,
    columns: list[tuple[bytes, Span]],
    queries: Sequence[MetricQuery],
) -> list[ValueMatch]:
    # As a line of text would have it: the row's name, such as a class or a split, before the title.
    words = [name_of_row]
    if name_of_row.isdigit():
        # In scikit-learn's report it is a class, and otherwise the index of a DataFrame.
        words = [b"class " + name_of_row] if columns[-1][0] == b"support" else []
    for title, (start, end) in columns:
        if title.decode(errors="replace").lower() in FOLDS and line[start:end].isdigit():
            words.append(title + b" " + line[start:end])
        elif line[start : start + 1].isalpha() and not _NUMERIC.match(line, start, end):
            is_naming = start == columns[0][1][0] or title.lower() in _NAMING
            words += [line[start:end]] if is_naming else []
    matches = []
    for title, cell in columns:
        if not (number := _NUMBER.fullmatch(line, *cell)):
            continue
        text = b" ".join([*words, title])
        for query in queries:
            for name in names_in(text, query):
                if name[0] < len(text) - len(title) and name[1] < len(text):
                    continue
                rest = text[name[1] :]
                nearby = LineContext(text, name, (len(text), len(text)), rest, "")
                written = text[name[0] : name[1]].decode(errors="replace")
                if name_match := query.match(written, nearby.context.label):
                    start, end = number.span("value")
                    quantity = numbers.quantity_at(line, start, end)
                    found = nearby.to_match(
                        query.metric, written, name_match, Series.TABLE, unit=quantity.unit
                    )._replace(name_start=start, start=start, end=quantity.end)
                    matches.append(found._replace(convert=quantity.convert))
    return matches
