"""The arguments of `katib collect`."""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NoReturn

from katib_collector.text import TextReader


@dataclass(frozen=True)
class Options:
    db_manager: str
    namespace: str
    trial: str
    trial_uid: str
    run: int
    pod: str
    pod_uid: str
    replica: str
    metrics: list[str]
    filters: list[str]
    scoring_rule: int
    early_stopping: bool
    events: Path | None
    shared_events: bool
    file: Path | None
    format: str
    scrape_folder: Path | None
    scrape_port: int
    scrape_path: str
    scrape_headers: list[str]
    run_folder: Path | None
    termination_message: Path
    grace_seconds: float
    metrics_if: list[str]

    @property
    def reads_output(self) -> bool:
        return not (self.events or self.file or self.scrape_folder)

    @property
    def is_primary(self) -> bool:
        """Whether the pod's metrics count. The kubelet puts a label's value before each `=`."""
        tests = (test.partition("=") for test in self.metrics_if)
        return all(value == wanted for value, _, wanted in tests)


def parse_options(argv: list[str]) -> Options:
    """Parse the arguments. Raises ValueError, as the caller may be a thread that must not exit."""
    options = Options(**vars(_parser().parse_args(argv)))
    sources = [path for path in (options.events, options.file, options.scrape_folder) if path]
    if not sources and not options.run_folder:
        raise ValueError(
            "there is nothing to read: give --run-folder, --events, --file or --scrape-folder"
        )
    if len(sources) > 1:
        raise ValueError("give only one of --events, --file and --scrape-folder")
    if options.events and options.filters:
        raise ValueError("--filter is for text, so it cannot go with --events")
    if not all(options.metrics):
        raise ValueError("--metric needs a name")
    if options.filters:  # Refuse a bad one now, not when the trainer starts.
        TextReader(options.metrics, options.filters)
    return options


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


@cache
def _parser() -> _Parser:
    parser = _Parser(
        prog="katib collect",
        description="Read a trial's metrics and send them to the DB manager. The controller adds "
        "this command to the trial's pod; it runs until SIGTERM.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--db-manager", required=True, metavar="HOST:PORT")
    for identity in ("--namespace", "--trial", "--trial-uid", "--pod", "--pod-uid"):
        add(identity, required=True)
    add("--replica", default="", help="shared by pods that succeed each other under new names")
    add(
        "--metrics-if",
        action="append",
        default=[],
        metavar="VALUE=WANTED",
        help="repeatable; unless each of the pod's labels has its wanted value, send only the log",
    )
    add("--run", type=int, default=0, metavar="N", help="how often the job was made anew")
    add(
        "--metric",
        dest="metrics",
        action="append",
        required=True,
        metavar="NAME",
        help="repeatable; the objective first",
    )
    add(
        "--filter",
        dest="filters",
        action="append",
        default=[],
        metavar="REGEX",
        help="repeatable; RE2 that catches the name, then the value",
    )
    add(
        "--scoring-rule",
        type=int,
        choices=(1, 2),
        default=1,
        help="the version of the rules by which the trial's Experiment reads values",
    )
    add(
        "--early-stopping",
        action="store_true",
        help="the trial may be stopped for its values, so send the early ones without delay",
    )
    add("--events", type=Path, metavar="FOLDER", help="read event files, not the output")
    add(
        "--shared-events",
        action="store_true",
        help="other trials write there too, so read only files with the trial's name in their path",
    )
    add("--file", type=Path, metavar="FILE", help="read this file, not the output")
    add("--format", choices=("TEXT", "JSON"), default="TEXT", help="the format of --file")
    add(
        "--scrape-folder",
        type=Path,
        metavar="FOLDER",
        help="read a Prometheus endpoint on loopback, not the output, and keep its values here",
    )
    add("--scrape-port", type=int, default=8080, metavar="N")
    add("--scrape-path", default="/metrics", metavar="PATH")
    add("--scrape-header", dest="scrape_headers", action="append", default=[], metavar="NAME:VALUE")
    add("--run-folder", type=Path, metavar="FOLDER", help="where the launcher writes")
    add(
        "--termination-message",
        type=Path,
        default=Path("/dev/termination-log"),
        metavar="FILE",
        help="where the summary goes (default: %(default)s)",
    )
    add(
        "--grace-seconds",
        type=float,
        default=20.0,
        metavar="S",
        help="how long to go on trying to deliver after SIGTERM (default: %(default)s)",
    )
    return parser
