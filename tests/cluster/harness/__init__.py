"""A real one-node Kubernetes cluster on this machine, with no Docker and no image registry.

The cluster lives in network, mount, PID and UTS namespaces of its own. It has no link to any other
network, and it changes no cgroup or kernel setting of the machine, so pods' resource limits are
not enforced. Pod and Service addresses mean something only inside it.

    sandbox     from outside: start the cluster, run commands in it, stop it
    node        from inside: its first process, which starts Kubernetes
    images      build the images that the tests use, and load them
    kubectl     run kubectl from a test
    forwarding  reach the DB manager by port forwarding
    faults      kill and stop the cluster's own processes
"""
