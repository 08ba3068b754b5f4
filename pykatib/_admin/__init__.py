"""Administers a cluster: `katib doctor`, `katib migrate`, and the services' processes."""
