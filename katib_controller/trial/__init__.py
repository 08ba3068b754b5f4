"""Runs one trial's job, and turns its end into the Trial's result.

reconciler, decision         the loop, and the rules by which it changes a status
job, workloads               make the job; find it and its pods again
job_state, pods              what the job is doing, and the part that each pod plays
delivery, reports            whether all metrics have come: from a sidecar; pushed or Custom
log_follower, stamped_lines  read metrics from the log, where there is no sidecar
log_keeper, results_client   store logs; call the DB manager
inheritance, takeover        the rules and the steps for Trials that Katib began
states, index               Trials as the other reconcilers read them
"""
