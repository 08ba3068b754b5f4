"""The suggestion service: the built-in search and early-stopping algorithms, served over gRPC.

    server                    the gRPC methods; start here
    in_process                the same algorithms with no server, for a Study
    _messages, _statuses      protobuf to domain objects and back; errors to gRPC statuses
    _space, _dimensions       the search space, and one parameter's values
    _history, _history_cache  the trials so far
    _objectives               metrics as losses and constraint values
    _prior_trials             the trials of earlier Experiments, for a warm start
    _batch                    all that an algorithm is given
    _search                   runs an algorithm on a batch, within a deadline
    _noise                    looks for noise in the results of a search without `noisy`
    _workers, _worker_main    the processes that fit models
    _algorithms/              one module for each search algorithm
    _early_stopping/          one module for each early-stopping algorithm

Names, settings and traits are in `katib_api.algorithms`.

Internal: its modules may change in any release.
"""
