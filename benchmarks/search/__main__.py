"""Run `python -m benchmarks.search --help`, in the environment that requirements.txt describes."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.search.optimizers import OPTUNA_SAMPLERS, suggestion_service
from benchmarks.search.published import batches, commands, curves
from benchmarks.search.published.catalog import UnknownTask
from benchmarks.search.published.contenders import CONTENDERS
from benchmarks.search.published.yahpo import SCENARIOS
from katib_api.algorithms import ALGORITHMS

_OPTIMIZERS = tuple(dict.fromkeys(["auto", *OPTUNA_SAMPLERS, *ALGORITHMS]))


def main() -> None:
    arguments = _parser().parse_args()
    try:
        arguments.measure(arguments)
    except UnknownTask as error:
        sys.exit(str(error))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search")
    measures = parser.add_subparsers(required=True)

    folder, seeds, tasks, plot = (argparse.ArgumentParser(add_help=False) for _ in range(4))
    folder.add_argument("--yahpo", type=_yahpo, metavar="DIR", help="a copy of yahpo_data")
    seeds.add_argument("--seeds", type=_seeds, default="10", help="how many; 10 by default")
    tasks.add_argument(
        "--tasks",
        nargs="+",
        default=["report-sample"],
        help="tasks' names, or tune, report, tune-sample or report-sample (the default)",
    )
    plot.add_argument("--plot", type=Path, help="an SVG file to write")

    def add(
        name: str,
        run: Callable[[argparse.Namespace], None],
        summary: str,
        options: Sequence[argparse.ArgumentParser],
        optimizers: Sequence[str] = (),
        default: Sequence[str] = (),
    ) -> argparse.ArgumentParser:
        measure = measures.add_parser(name, parents=options, help=summary)
        measure.set_defaults(measure=run)
        if optimizers:
            measure.add_argument(
                "--optimizers", nargs="+", choices=optimizers, default=default or optimizers
            )
        return measure

    real = [folder, tasks, seeds]
    whole = [*ALGORITHMS, *batches.PEERS], ["auto", "random", "optuna-gp"]
    stoppers = [name for name, contender in CONTENDERS.items() if contender.stopping]
    add("list", commands.name_tasks, "name the tasks", [folder])
    add("trials", commands.race_trials, "regret after 48 trials", real, *whole)
    add(
        "categories",
        commands.race_categories,
        "the same where a category moves the optimum",
        [seeds],
        *whole,
    )
    add(
        "epochs",
        commands.race_epochs,
        "regret after 520 epochs, in simulated time",
        [*real, plot],
        [*CONTENDERS, *curves.PEERS],
        list(CONTENDERS),
    )
    live = add("live", commands.race_live, "the same under `katib run`", [*real, plot], stoppers)
    live.add_argument("--epoch-seconds", type=float, default=2, help="2 by default")
    live.add_argument("--at-once", type=int, default=4, help="runs side by side; 4 by default")
    bbob = add(
        "bbob",
        _bbob,
        "regret on synthetic functions",
        [seeds, plot],
        _OPTIMIZERS,
        ["auto", "optuna-gp", "tpe", "random"],
    )
    bbob.add_argument(
        "--problems",
        nargs="+",
        default=["report"],
        help="problems' names, or the halves tune and report (the default)",
    )
    add("time", _time, "CPU seconds for a batch", [], _OPTIMIZERS)
    return parser


def _yahpo(path: str) -> Path:
    if missing := [name for name in SCENARIOS if not Path(path, name, "model.onnx").is_file()]:
        raise argparse.ArgumentTypeError(f"{path} has no {missing[0]}/model.onnx")
    return Path(path)


def _seeds(count: str) -> range:
    if int(count) < 1:
        raise argparse.ArgumentTypeError("give a number above 0")
    return range(int(count))


def _bbob(arguments: argparse.Namespace) -> None:
    from benchmarks.search import race, report
    from benchmarks.search.problems import HALVES, PROBLEMS

    problems = [problem for name in arguments.problems for problem in HALVES.get(name, [name])]
    if unknown := [problem for problem in problems if problem not in PROBLEMS]:
        sys.exit(f"There is no problem {unknown[0]}. Choose from {', '.join(PROBLEMS)}.")
    medians = {}
    with suggestion_service() as channel:
        for problem in problems:
            runs = {
                name: [race.regrets(channel, name, problem, seed) for seed in arguments.seeds]
                for name in arguments.optimizers
            }
            medians[problem] = report.medians(problem, runs)
    print(*report.table(medians), sep="\n")
    if arguments.plot:
        report.plot(medians, arguments.plot)


def _time(arguments: argparse.Namespace) -> None:
    from benchmarks.search import timing

    with suggestion_service() as channel:
        for line in timing.table(channel, arguments.optimizers):
            print(line, flush=True)


if __name__ == "__main__":
    main()
