"""The main module of a worker that the function starts by `spawn` or `forkserver`.

Such a worker runs its parent's main module again, to find the functions and classes that it is sent
by name. A trial has no script, so this loads them from the archive.
"""

import pathlib

from . import main

globals().update(main.load(str(pathlib.Path(__file__).parents[1]))[1])
