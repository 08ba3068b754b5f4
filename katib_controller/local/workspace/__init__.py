"""Gives each local trial a working folder of its own, as an image gives one to a pod.

A trial's `root` folder mirrors the machine's: the project /a/b is at root/a/b, so that `..` and
paths from `__file__` lead where they should. Small files come from a snapshot that is taken once a
run. Large ones are never copied: an overlay mount shows them where the system allows one, and links
do elsewhere. When the trial ends, all that it did not write is removed.

workspaces  the entry point: the folders of a run's trials, and the variables that go with them
snapshot    which of the project's files are copied, and which are linked
layout      fills one trial's folder, and prunes it
overlay     mounts the project there, in a namespace that the trial's processes share
startup/    runs inside Python trainers: keeps writes off links, and notices shared files
"""
