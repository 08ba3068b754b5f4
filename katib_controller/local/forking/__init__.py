"""Starts a function's trials by forking a server that has imported its libraries. Linux only.

In the runner
    servers        starts the servers, and gets a spare process from one for each trial
    spare          such a process, which is the runner's own child

In a server, which imports nothing else of ours but two files of `workspace`
    server         imports what it is told to, and forks
    safety         refuses an import that a forked trial could tell from its own
    generators     finds the random generators, and seeds them anew in each trial
    trial          turns a forked process into a trial, and ends it
    lazy_imports   notes what the libraries import only once they are used

`protocol` is what the two sides and a function's archive agree on.
"""
