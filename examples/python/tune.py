"""Tunes a Python function: gradient descent down a curved valley, whose floor is at 0.

On this machine:  python examples/python/tune.py
On Kubernetes:    python examples/python/tune.py --cluster
"""

import math
import sys

import pykatib

START = (-1.0, 1.0)


def descend(lr, momentum, clip):
    x, y = START
    speed_x = speed_y = 0.0
    for step in range(1, 501):
        slope_x, slope_y = 2 * (x - 1) - 40 * x * (y - x * x), 20 * (y - x * x)
        scale = min(1, clip / (math.hypot(slope_x, slope_y) or 1)) if clip else 1
        speed_x = momentum * speed_x - lr * scale * slope_x
        speed_y = momentum * speed_y - lr * scale * slope_y
        x, y = x + speed_x, y + speed_y
        if step % 50 == 0:
            # A point of the trial's curve. The last one is its result.
            yield {"loss": (1 - x) * (1 - x) + 10 * (y - x * x) * (y - x * x), "x": x}


run = pykatib.tune(
    descend,
    {
        "lr": pykatib.Float(1e-4, 1e-2, log=True),
        "momentum": pykatib.Float(0, 0.95),
        "clip": [None, 1, 10],
    },
    minimize="loss",
    max_trials=10,
    cluster="--cluster" in sys.argv,
)

# The values come back with their types, so they can go straight into the function.
*_, again = descend(**run.best.parameters)
print(f"best={run.best.value} again={again['loss']}")
