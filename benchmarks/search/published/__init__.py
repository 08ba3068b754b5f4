"""Races on published tuning tasks: HPOBench, HPOLib, NAS-Bench-201, LCBench and rbv2_xgboost.

- `catalog` names the tasks and splits them in halves. Each is a `task`, from `tabular` or `yahpo`,
  whose `optima` are searched for. `shifting` is a synthetic one.
- `batches` races whole trials, against Optuna and `hebo_peer`.
- `curves` races our `contenders` against `syne_tune_peer`, in the simulated time of `training`,
  where `simulated` stands in for the controller. `live` runs `katib run` and `trainer` instead.
- `commands` runs the races, and `report` makes their tables and the plot.
"""
