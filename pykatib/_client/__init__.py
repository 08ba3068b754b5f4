"""The one client behind the command line and the Python API.

client     opens a state folder or a cluster, and reads an Experiment's results
documents  reads and validates a user's files
logs       reads a trial's output
"""
