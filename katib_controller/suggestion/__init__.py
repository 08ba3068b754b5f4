"""Asks a search algorithm for values, and records them before their Trials exist.

reconciler                   keeps a Suggestion's values up with its requests; start here
edited_search                drops what an edit to the space or the algorithm has outdated
client                       calls the built-in algorithms
plugin_client                calls a plugin, and checks its reply
calls, wire                  the errors and the protobuf messages of both
plugin_host, plugin_objects  runs plugins as Deployments, and provides an algorithm's volume
warm_start, stored_priors    reads a warm start's sources, and stores their trials
"""
