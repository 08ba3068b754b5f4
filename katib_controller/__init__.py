"""The reconcilers, the runtime that drives them, and the clusters they run on.

    controller                wires the parts together: start here
    experiment/, suggestion/  the budget and the best trial; asking for values
    trial/, early_stopping/   one trial's job and result; ending those that fall behind
    training/                 the operator of TFJobs and PyTorchJobs
    runtime/, cluster/        what the reconcilers run on
    pod_state, diagnosis      what a pod is doing, for programs and for people
    creation, pod_removal     making children, and ending pods
    collector_injection       what is added to a trial's pods, with container_resources
    in_cluster                the process on Kubernetes, with prometheus and sweeping
    live_config               the plugins of katib-config, as it is edited
    last_good_config          a copy of it, for when it has a mistake

Internal: its modules may change in any release.
"""
