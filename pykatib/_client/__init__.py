"""The one client behind the command line and the Python API.

target          names a state folder or a cluster; it imports little, as `katib --help` loads it
client          opens a state folder or a cluster, and reads an Experiment's results
documents       reads and validates a user's files
imports         brings a warm start's tables to where the Experiment runs
resuming        asks an Experiment to go on
logs            reads a trial's output
fetching        copies a trial's files into a folder
files           keeps the copy that `Trial.files()` hands out
stored_files    reads a trial's files on a cluster
db_manager      reaches a cluster's DB manager
temporary_pods  the pods through which those two go
"""
