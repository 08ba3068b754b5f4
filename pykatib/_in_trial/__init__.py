"""Loads and calls a Python function in a trial. `pykatib._packaging` packs it.

This folder is copied into the function's archive as `_katib_trial`, for an image that may have
neither pykatib nor our version of Python. So it imports only the standard library and its own
modules, relatively, and keeps to the syntax of Python 3.9.

main       the trainer's entry point
callbacks  `pykatib.callbacks`
folder     `pykatib.trial_dir`
loading    unpickles the function
literals   gives parameter values their types back
reporting  `pykatib.report`
stand_in   `pykatib` itself, in an image that lacks it
worker     `__main__` in a multiprocessing worker
"""
