"""Packs a Python function so that a trial can call it, on this machine or in an image.

cloudpickle finds what the function needs. This package adds what cloudpickle lacks: source for
another version of Python, the user's own modules, and a digest that is the same in every process.
`pykatib._in_trial` unpacks and calls the function.

archive             the entry point: builds the zip archive and the digest
embedding           puts the archive in an Experiment's manifest, or in the state folder
pickling            pickles and digests the function
byte_code           compares code objects, and finds their source
captured_variables  the closure cells, globals and partial arguments that a function uses
path_variables      which of those are paths
own_modules         the user's modules that it imports
module_state        what the program has changed in those modules, found with `module_tree`
definitions         spares it a second process, for modules that only import and define
first_imports       the libraries that a fork server may import for its trials
environment         the environment variables that it reads
"""
