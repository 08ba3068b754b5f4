"""Run `python -m benchmarks.search --help`, in the environment that requirements.txt describes."""

import os

# As in the service's workers. The libraries read this when they are imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import sys
from itertools import product
from pathlib import Path

import grpc

from benchmarks.search import race, report, timing
from benchmarks.search.problems import HALVES, PROBLEMS
from benchmarks.search.records import Records
from katib_suggestion.server import serve

_COMPARED = ("auto", "optuna-gp", "tpe", "random")


def main() -> None:
    arguments = _parser().parse_args()
    unlimited = [("grpc.max_send_message_length", -1)]
    with serve() as server, grpc.insecure_channel(server.address, unlimited) as channel:
        if arguments.measure == "regret":
            _regret(channel, arguments)
        else:
            for line in timing.table(channel, arguments.optimizers):
                print(line, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search")
    measures = parser.add_subparsers(dest="measure", required=True)

    regret = measures.add_parser("regret", help="how good the points are; saves each run")
    regret.add_argument("--optimizers", nargs="+", choices=timing.OPTIMIZERS, default=_COMPARED)
    regret.add_argument(
        "--problems",
        nargs="+",
        choices=[*HALVES, *PROBLEMS],
        default=["report"],
        metavar="PROBLEM",
        help="problems' names, or the halves tune and report (the default)",
    )
    regret.add_argument("--seeds", type=int, default=10)
    regret.add_argument("--plot", type=Path, help="an SVG file to write")

    time = measures.add_parser("time", help="CPU seconds for a batch")
    time.add_argument(
        "--optimizers", nargs="+", choices=timing.OPTIMIZERS, default=timing.OPTIMIZERS
    )
    return parser


def _regret(channel: grpc.Channel, arguments: argparse.Namespace) -> None:
    problems = [problem for name in arguments.problems for problem in HALVES.get(name, [name])]
    if not (seeds := range(arguments.seeds)):
        sys.exit("There is nothing to run. Give --seeds above 0.")

    records = {name: Records(name) for name in arguments.optimizers}
    for problem, seed, (name, record) in product(problems, seeds, records.items()):
        if (problem, seed) not in record.regrets:
            print(f"{name} on {problem}, seed {seed}", file=sys.stderr, flush=True)
            record.add(problem, seed, race.run(channel, name, problem, seed))

    medians = report.medians(records, problems, arguments.seeds)
    print(*report.table(medians), sep="\n")
    if arguments.plot:
        report.plot(medians, arguments.plot)


if __name__ == "__main__":
    main()
