"""A folder for the PYTHONPATH of trainers, so it holds nothing else."""
