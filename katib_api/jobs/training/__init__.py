"""The training jobs that pykatib operates: `base.TrainingJob`, and a module for each framework.

The classes are pure. `katib_api.jobs.registry` lists them, and `katib_controller.training` runs
their pods.
"""
