"""Resources, wire contracts and rules that the services share.

    Resources      models/, kinds, labels, names, schema
    Checking them  validation/, conversion/, edits, problems, parse_lenient, declared
    Files          documents, yaml_nodes, yaml_writer, config, config_runtime
    Algorithms     algorithms, early_stopping, algorithm_catalog, conditional
    Templates      template, stored_templates, placeholder_marks, shell_commands
    Jobs           job_kinds, job_fields, job_conditions
    Inside a pod   pod_layout, file_baseline, summary
    Metrics        tally, named_values, attempt_order, scoring/, pareto
    gRPC           rpc/, serving, tokens, curve_reader

Nothing is imported here: the sidecar uses parts of this package and must start fast and small.

Internal: its modules may change in any release.
"""
