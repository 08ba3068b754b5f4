"""What several reconcilers read of katib-config and of Experiments."""
