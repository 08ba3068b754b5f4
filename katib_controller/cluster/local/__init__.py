"""A cluster on this machine: objects in SQLite, and pods as child processes.

store, journal, damage             the API server
node, pod_run, container, process  the kubelet, from all pods down to one process group
output, collecting                 the launcher's log, and the metrics sidecars
batch_job                          Kubernetes' Job controller
sandbox, folders, ports, gpus      what a pod gets in place of volumes, addresses and devices
watchdog, resume, room, limits     when the runner dies, starts again, or runs short
support                            what is refused here
"""
