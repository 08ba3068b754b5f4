"""Runs seeds of the fault simulation, or replays one."""

import argparse
import json
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from tests.simulation import trace
from tests.simulation.run import run_seed
from tests.simulation.scenario import draw


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=_positive, default=300, help="how many (default 300)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default 0)")
    parser.add_argument("--processes", type=_positive, default=1, help="(default 1)")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print all that happens in it")
    options = parser.parse_args()
    if options.replay is not None:
        return _replay(options.replay)
    return _sweep(range(options.first, options.first + options.seeds), options.processes)


def _positive(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of 1 or more")
    return int(text)


def _replay(seed):
    scenario, result = draw(seed), run_seed(seed)
    for obj in scenario.experiments:
        print(f"Experiment {obj['metadata']['name']}: {json.dumps(obj['spec'])}")
    print(f"Rates: {scenario.rates}", *trace.lines(result.trace), sep="\n")
    print(": ".join(result.violation or ["Every invariant holds."]))
    return int(bool(result.violation))


def _timed(seed):
    began = time.process_time()
    result = run_seed(seed)
    result.trace = []
    return result, time.process_time() - began


def _sweep(seeds, processes):
    faults, endings, failed, cpu = Counter(), Counter(), 0, 0.0
    with ExitStack() as stack:
        if processes == 1:
            results = map(_timed, seeds)
        else:
            pool = stack.enter_context(ProcessPoolExecutor(processes))
            results = pool.map(_timed, seeds, chunksize=20)
        for done, (result, spent) in enumerate(results, 1):
            faults += result.faults
            endings += result.endings + result.milestones
            cpu += spent
            if result.violation:
                failed += 1
                print(f"seed {result.seed}: {': '.join(result.violation)}", flush=True)
            if done % 500 == 0:
                print(f"{done} of {len(seeds)} seeds", file=sys.stderr, flush=True)
    for fault, count in sorted(faults.items()):
        print(f"{count:8}  {fault}")
    for ending, count in sorted(endings.items()):
        print(f"{count:8}  {' '.join(ending)}")
    print(f"{len(seeds) - failed} of {len(seeds)} seeds pass, in {cpu:.0f} s of CPU.")
    if failed:
        print("To see what happened in one: python -m tests.simulation --replay SEED")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
