"""Administration of a cluster.

doctor/              `katib doctor`
migration/           `katib migrate`
services, log_format run a service as a process
pod_addresses        the DB manager's look-up of a caller's namespace
"""
