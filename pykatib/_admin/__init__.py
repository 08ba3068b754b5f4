"""Administration of a cluster.

doctor/        `katib doctor`
migration/     `katib migrate`
pod_addresses  the DB manager's look-up of a caller's namespace
"""
