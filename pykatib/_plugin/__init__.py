"""Serves a `pykatib.plugin` class over Katib's gRPC protocol. Start at `server`."""
