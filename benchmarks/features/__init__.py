"""Benchmarks of conditions, several objectives, a warm start and `asha`, against their targets."""

import os

# As in the service's workers. The libraries read this when they are imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
