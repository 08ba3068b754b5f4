"""The first schema. It has no `upgrade`, as a new database is made from `tables` in one step."""

revision = "0001"
down_revision = None
