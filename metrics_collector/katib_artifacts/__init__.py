"""Keeps a trial's KATIB_TRIAL_DIR in an artifact store. It runs in pods, in the user's namespace.

    __main__            the commands
    stores              a trial's folder in either kind of store: list, read, delete
    server              sends a folder to the client that fetches it
    snapshots, bucket   how a folder is laid out in S3, and the requests
    sidecar             restores the folder before the trainer starts, and saves it meanwhile
    mirror              one pod's copy of the folder: pull and push
    writes              which files the trainer has finished writing

Internal: its modules may change in any release.
"""
