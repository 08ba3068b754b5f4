"""The reconcilers, the runtime that drives them, and the cluster of one machine.

    manager/          wires the parts together: start at manager.controller
    experiment/       keeps the budget, creates Trials and picks the best
    suggestion/       asks an algorithm or a plugin for values
    trial/            runs one trial's job, and reads its result
    curves/           reads and caches the trials' learning curves
    early_stopping/   stops or pauses the trials that fall behind
    pruning/          deletes the files that keepBest does not keep
    training/         the operator of training jobs, such as TFJobs
    adoption/         takes over the objects that Katib has left
    config/           katib-config and the Experiments' specs, parsed once for each edit
    pods/             creates, removes and diagnoses pods, and injects the collector
    runtime/          work queues, leader election and Events; knows nothing of tuning
    local/            the API server and the kubelet of `katib run`

Internal: its modules may change in any release.
"""
