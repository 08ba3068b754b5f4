"""The built-in search algorithms, served over gRPC.

Internal: its modules may change in any release.
"""
