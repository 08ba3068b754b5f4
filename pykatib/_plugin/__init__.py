"""Serves a `pykatib.plugin` class over Katib's gRPC protocol.

server    the process: its port and its signals
services  the gRPC methods
calls     runs each call in the main thread
messages  protobuf to the plugin's objects and back
"""
