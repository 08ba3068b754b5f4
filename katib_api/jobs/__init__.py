"""The kinds of job, and the templates that trials are made from."""
