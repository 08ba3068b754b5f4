"""The web UI and its JSON API, for a state folder or a cluster.

`reading` turns stored objects into what is shown, and `web` serves it. Only `web` needs FastAPI,
so the command line shares the rest.

Internal: its modules may change in any release. Only the routes under /api/v1 are public.
"""
