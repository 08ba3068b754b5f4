"""The one client behind the command line and the Python API."""
