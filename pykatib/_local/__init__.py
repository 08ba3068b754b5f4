"""Runs an Experiment or a job on this machine, with all services in one process.

runner, run_manager   wire the services together for one run, and run several: start here
state_folder          where runs are stored, and their locks
submission, removal   put an object in, or resume it; delete it
following             waits for a run's end
suspending            Ctrl-Z, without blocking the other runs
code_version          records and freezes the code that an Experiment runs
plugins, trial_files  plugins as processes; a trial's files, as one listing
study/                a Study, whose trials the user's own loop runs
ui_backend            the UI on a state folder
"""

from pathlib import Path

DEFAULT_STATE = Path(".katib")
