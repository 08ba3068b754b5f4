"""`katib migrate`: takes over a running Katib installation.

Each step reads what is there and does only what is missing, so the command can be interrupted and
repeated. It is run once before pykatib is installed and once after.

Start at `command`, which has the order of the steps.
"""
