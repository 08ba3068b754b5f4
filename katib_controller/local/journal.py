"""Keeps this process's latest writes, so that its watches need not read them from the file."""

import json
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from katib_api.models.kinds import Object

_KEPT_ROWS = 256


@dataclass
class Row:
    kind_name: str
    root: str
    version: int
    deleted: bool
    body: str
    # The object before this process updated it.
    replaced: Object | None = None

    @cached_property
    def object(self) -> Object:
        """The parsed body. The writer and the watches share it, so nobody may change it."""
        parsed: Object = json.loads(self.body)
        return parsed


class Journal:
    def __init__(self) -> None:
        # Their versions have no gap, so no other process has written between them.
        self._rows: deque[Row] = deque(maxlen=_KEPT_ROWS)

    def extend(self, committed: Iterable[Row]) -> None:
        for row in committed:
            if self._rows and self._rows[-1].version != row.version - 1:
                self._rows.clear()
            self._rows.append(row)

    def shared(self, row: Row) -> Row:
        """Return the kept row of that version, which is parsed already, or else `row`."""
        index = row.version - self._rows[0].version if self._rows else -1
        return self._rows[index] if 0 <= index < len(self._rows) else row

    def after(self, version: int) -> list[Row] | None:
        """Return the rows after a version, oldest first, or None if the file must be read."""
        if not self._rows or self._rows[0].version > version + 1:
            return None
        count = max(self._rows[-1].version - version, 0)
        return list(islice(reversed(self._rows), count))[::-1]
