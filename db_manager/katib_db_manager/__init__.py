"""Stores trials' metrics and log tails, and serves them over gRPC.

    server, health                    open the database, and start the gRPC services
    results_service, katib_service    our API and Katib's
    access, errors, statuses          who may call, and the gRPC status of each error
    trials, attempts, points, logs    the queries, each on a connection that it is given
    observations                      the same for values that come through Katib's API
    database                          transactions; `sqlite`, `postgresql` and `mysql` adapt it
    tables, migrations, limits        the schema, and how much a trial may put in it
    urls                              which database the environment names
    relay                             leads a tenant's port-forward here, from a pod of theirs
    katib_table                       reads Katib's own database, for `katib migrate`

Internal: its modules may change in any release.
"""
