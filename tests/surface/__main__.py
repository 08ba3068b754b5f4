"""`python -m tests.surface` adds today's surface to the record. It never takes a line out."""

from tests.surface.facts import RECORD, present, released

RECORD.write_text("".join(f"{line}\n" for line in sorted(present().union(released()))))
