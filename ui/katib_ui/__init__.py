"""The web UI and its JSON API: routes, forms, templates and plots over `katib_api.results`.

    web/                        the routes, and who may use them: start at web.app
    backend                     the cluster or the state folder that is served
    drafts, form*, schemas      a new Experiment as YAML and as a form
    revisions                   an edit to one that exists
    templates/, static/         the pages, and their scripts and plots

Internal: its modules may change in any release. Only the routes under /api/v1 are public.
"""
