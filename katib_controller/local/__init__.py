"""A cluster on this machine: objects in SQLite, and pods as child processes.

The API server
    store       the `Cluster` interface on objects.db
    journal     recent writes, kept in memory for watches
    integrity   detects corrupt or missing databases
    support     validation: what a job may not ask for on this machine

The kubelet, from all pods down to one process group
    node, pod_run, container, process
    forking/    starts a function's trials from a process that has imported its libraries
    output      merges stdout and stderr, as the launcher does on a cluster
    checkpoint_writes   holds SIGTERM back while a trainer writes its checkpoint
    collecting  runs the metrics sidecars
    batch_job   Kubernetes' Job controller

What a pod gets
    invocation  a command, its variables and its folder
    sandbox     its volumes and environment, under the paths that `folders` gives
    workspace/  a trial's own view of the project's files
    config_files, ports, gpus, threads

Sharing the machine with the other runs of a state folder
    peers       what each run is using, valid while its `file_lock` is held
    gpu_pool, path_claims   who gets the GPUs, and a shared metrics path, next

When things go wrong
    watchdog    kills the trainers if the runner dies
    resume      restarts the work that died with it
    pauses      moves deadlines after the runner was suspended
    disk_space, limits   a full disk; too few open files, processes or memory
"""
