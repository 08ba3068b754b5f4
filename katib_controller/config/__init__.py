"""What several reconcilers read of katib-config and of Experiments.

live_config       the plugins of katib-config, as it is edited
experiment_specs  each Experiment, checked against those plugins, and its template
"""
