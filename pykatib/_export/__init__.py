"""Hands an Experiment or a job to TensorBoard and MLflow, which are imported only here.

libraries         checks that one is installed; call it before importing a module that uses it
records           each trial with its results and curves, as both tools are given it
mlflow_runs       writes those as MLflow runs
tensorboard_runs  turns them into TensorBoard runs, with the HParams table
event_files       writes such runs to a folder
live_data         serves such runs, and event files, to a TensorBoard in this process
live_server       runs that TensorBoard
live_experiment   keeps its runs up to date with an Experiment
live_job          does so for a job, from
  local_events    the event files that it writes on this machine
  cluster_events  those that it writes on a cluster
  job_output      the values that its pods print
"""
