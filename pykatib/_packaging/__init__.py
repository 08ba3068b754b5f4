"""Packs a Python function so that a trial can call it, here or in an image.

cloudpickle finds what the function needs. Around it, this package adds what it lacks: source for
another version of Python, the user's own modules, and a digest that is the same in every process.
The other end is `pykatib._in_trial`.
"""
