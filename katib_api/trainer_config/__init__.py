"""Reads a trainer's YAML, JSON or TOML config file, and writes a trial's values into its text.

The file is never loaded and dumped again. Each value is replaced where it stands, so comments,
anchors, tags and every other spelling reach the trainer's own parser as the user wrote them.

`entries` finds the values, through `_yaml` and `_json_and_toml`. `rendering` replaces them,
and `comparison` tells two texts apart by them.
"""
