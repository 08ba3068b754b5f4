"""Run `python -m benchmarks.features --help`. Each benchmark exits 1 if it misses its target."""

import argparse
from importlib import import_module

_BENCHMARKS = {
    "conditional": "a conditional space against the same space flattened",
    "pareto": "the hypervolume of auto and nsga2 against that of Optuna's samplers",
    "warm-start": "how soon a warm start reaches a cold run's result",
    "initial-trials": "the regret of auto with the user's values as a prior, good or misleading",
    "time-budget": "the regret of auto at a deadline, told of it or not",
    "noisy": "the true regret of a noisy search's winner, with repeats and without",
    "asha": "the accuracy and the epochs of asha against those of a full search",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features")
    benchmarks = parser.add_subparsers(dest="benchmark", required=True)
    for name, summary in _BENCHMARKS.items():
        benchmarks.add_parser(name, help=summary)
    module = parser.parse_args().benchmark.replace("-", "_")
    import_module(f"{__package__}.{module}").main()


if __name__ == "__main__":
    main()
