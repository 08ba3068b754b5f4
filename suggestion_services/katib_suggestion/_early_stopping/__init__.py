"""The built-in early-stopping algorithms, behind Katib's `EarlyStopping` service.

service           the gRPC methods
curves            reads curves from the DB manager, and caches their digests
policy            the base class of an algorithm
medianstop, asha  a module with a `Policy` for each spec in `katib_api.algorithms.early_stopping`
"""
