"""YAML and JSON documents, read with their line numbers; and the listing of a trial's files."""
