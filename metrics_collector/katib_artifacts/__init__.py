"""Keeps a trial's KATIB_TRIAL_DIR in an artifact store. It runs in pods, in the user's namespace.

    __main__            the commands
    stores              a trial's folder in either kind of store: list, read, delete
    server              sends a folder to the client that fetches it
    snapshots, bucket   how a folder is laid out in S3, and the requests
    claims              prepares a folder on a claim, which the trainer then writes directly
    mirror              one pod's copy of a folder in S3: restore, pull and push
    sidecar             when that copy is saved
    writes              which files the trainer has finished writing
    waiting             retries, and tells the controller why

Internal: its modules may change in any release.
"""
