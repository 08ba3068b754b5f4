"""Races on published tuning tasks: HPOBench, HPOLib, NAS-Bench-201, LCBench and rbv2_xgboost.

`catalog` names the tasks and splits them in halves. Each is a `task.Task`, from `tabular`, `yahpo`
or `shifting`. `batches` races whole trials, and `report` makes the tables.
"""
