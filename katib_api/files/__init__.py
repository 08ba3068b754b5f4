"""YAML and JSON documents: reading them with line numbers, and writing them."""
