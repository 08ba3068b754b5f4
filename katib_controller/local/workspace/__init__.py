"""Gives each local trial a working folder of its own, as an image gives one to a pod.

A trial's `root` folder mirrors the machine's: the project /a/b is at root/a/b, so that `..` and
paths from `__file__` lead where they should. Small files come from a snapshot that is taken once a
run. Large ones are never copied: an overlay mount shows them where the system allows one, and links
do elsewhere. When the trial ends, all that it did not write is removed, or, if it wrote
nothing, `spare_roots` keeps the whole for the next trial.

Start at `workspaces`. `startup/` runs inside Python trainers. `written` lists a trial's own files.
"""
