"""The one client behind the command line and the Python API.

target     names a state folder or a cluster; it imports little, as `katib --help` loads it
client     opens a state folder or a cluster, and reads an Experiment's results
documents  reads and validates a user's files
logs       reads a trial's output
"""
