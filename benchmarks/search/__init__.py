"""The search algorithms beside their peers: how good their points are, and how long they take."""

import os

# As in the service's workers. The libraries read this when they are imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
