"""What the reconcilers run on. Of tuning, it knows only the names of some conditions.

Start at `reconciler`, their base class, whose passes `queue` runs.
"""
