"""What the command line and the Python API both print: progress, tables and the best trial."""
