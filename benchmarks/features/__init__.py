"""Benchmarks of the search's features, such as conditions or a warm start, against targets."""

import os

# As in the service's workers. The libraries read this when they are imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
