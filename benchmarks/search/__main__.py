"""Run `python -m benchmarks.search --help`, in the environment that requirements.txt describes."""

import argparse
import sys
from pathlib import Path

import grpc

from benchmarks.search import race, report, timing
from benchmarks.search.optimizers import suggestion_service
from benchmarks.search.problems import HALVES, PROBLEMS

_COMPARED = ("auto", "optuna-gp", "tpe", "random")


def main() -> None:
    arguments = _parser().parse_args()
    with suggestion_service() as channel:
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

    medians = {}
    for problem in problems:
        runs = {
            name: [race.regrets(channel, name, problem, seed) for seed in seeds]
            for name in arguments.optimizers
        }
        medians[problem] = report.medians(problem, runs)
    print(*report.table(medians), sep="\n")
    if arguments.plot:
        report.plot(medians, arguments.plot)


if __name__ == "__main__":
    main()
