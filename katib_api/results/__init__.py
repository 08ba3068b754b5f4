"""The one read model behind the command line, the Python API and the UI."""
