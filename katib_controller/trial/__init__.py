"""Runs one trial's job, and turns its end into the Trial's result.

reconciler        gathers the facts and carries out the decision: start here
decision          the pure function of those facts and the time
actions           its inputs and outputs: Facts, Decision, and each action
transitions       the status changes while a job starts, runs or fails
result            the status change for a job that has succeeded
pausing           the status changes as a trial is paused and goes on
resumed_curve     its curve over all runs, and whether a resume has worked
job, workloads    build the job; find it and its pods again
job_state, pods   what the job is doing; which container and pod is the trainer
delivery          whether all metrics have come from the sidecars
reports           the same for pushed metrics and Custom collectors, with crashed_reports
saving            whether its files are in its store
promotion         scores a promoted trial together with its parent
common_series     scores all trials of an Experiment on the same series
shared_paths      keeps trials from reading each other's files in a shared volume
log_follower      reads metrics from the log where there is no sidecar, with timestamped_lines
log_store         stores the pods' logs
results_client    calls the DB manager
results_cleanup   deletes a deleted Trial's rows there
"""
