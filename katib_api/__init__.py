"""The resources, contracts and rules that the services share. Each folder imports only later ones.

    prior_trials/ the trials that a warm start learns from
    results/      the read model of the command line, the Python API and the UI
    config/       katib-config
    validation/   what is wrong with an object, and which edits it allows
    conversion/   Katib's and the training operator's older versions
    algorithms/   the registry of algorithms: add one here
    files/        YAML documents, and listings of trials' files
    metrics/      series of values, and the choice of the one that counts
    kube/         the cluster interface, its Kubernetes client, the cache and conditions
    jobs/         the registry of job kinds (add one here), and trial templates
    trainer_config/  the values in a trainer's YAML, JSON or TOML file
    rpc/          gRPC stubs, servers and tokens
    models/       the resources and their fields: add a field here

Nothing is imported here: the sidecar uses parts of this package and must start fast and small.

Internal: its modules may change in any release.
"""
