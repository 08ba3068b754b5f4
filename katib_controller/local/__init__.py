"""A cluster on this machine: objects in SQLite, and pods as child processes.

store, journal, damage             the API server
node, pod_run, container, process  the kubelet, from all pods down to one process group
output, collecting                 the launcher's log, and the metrics sidecars
batch_job                          Kubernetes' Job controller
sandbox, folders, ports, gpus      what a pod gets in place of volumes, addresses and devices
workspace, threads                 a trial's own folder, and its share of the cores
watchdog, resume, pauses           when the runner dies, starts again, or stands still
room, limits                       when it runs short of disk, open files, processes or memory
support                            what is refused here
"""
