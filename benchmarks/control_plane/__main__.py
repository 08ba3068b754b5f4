"""Measures the Katib or pykatib in the namespace kubeflow of a cluster that can be thrown away."""

import argparse
import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.control_plane import api_server, latency, load
from benchmarks.control_plane.testbed import Testbed, fresh_testbed


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.control_plane", description=__doc__)
    parser.add_argument("kubeconfig", type=Path)
    measures = parser.add_subparsers(dest="measure", required=True)
    waits = measures.add_parser("latency", help="the waits before and between real trials")
    waits.add_argument("--image", default="python:3.12-slim", help="one with GNU date")
    waits.add_argument("--experiments", type=int, default=3)
    waits.add_argument("--trials", type=int, default=4)
    one = measures.add_parser("throughput", help="one Experiment of instant trials, 50 at once")
    one.add_argument("--trials", type=int, default=500)
    many = measures.add_parser("crowd", help="many Experiments of instant trials, 10 at once each")
    many.add_argument("--experiments", type=int, default=200)
    many.add_argument("--trials", type=int, default=20, help="of each")
    for instant in (one, many):
        instant.add_argument("--kind", choices=("TFJob", "Pod"), default="TFJob")
    measures.add_parser("ceiling", help="the API server's own writes a second")
    return parser


def _lines(testbed: Testbed, args: argparse.Namespace) -> AsyncIterator[str]:
    match args.measure:
        case "latency":
            return latency.measure(testbed, args.image, args.experiments, args.trials)
        case "throughput":
            return load.one_experiment(testbed, args.kind, args.trials)
        case "crowd":
            return load.concurrent(testbed, args.kind, args.experiments, args.trials)
    return api_server.measure(testbed)


async def _main(args: argparse.Namespace) -> None:
    os.environ["KUBECONFIG"] = str(args.kubeconfig)
    async with fresh_testbed() as testbed:
        async for line in _lines(testbed, args):
            print(line, flush=True)


if __name__ == "__main__":
    asyncio.run(_main(_parser().parse_args()))
