"""`katib migrate`: takes over a running Katib installation.

Each step reads what is there and does only what is missing, so the command can be interrupted and
repeated. It is run once before pykatib is installed and once after.

command          the entry point, with the order of the steps
inventory        reads what is in the cluster
checks           what blocks the migration, and what deserves a warning
handover         retires Katib's components
katibs_database  connects to Katib's database
metrics          copies its rows
executor         makes each change, or only prints it in a dry run
"""
