"""The training operator: one pod and one headless Service for each replica of a job.

    reconciler, decision   the loop, and what an unfinished job does next
    restarts, cleanup      the rules for a pod that has failed, and for a job that has ended
    children, gang         the pods, Services and PodGroups
    will_succeed           tells a job's success before its status does

What differs between kinds, such as their variables, is in `katib_api.jobs.training`.
"""
