"""Runs one seed."""

import asyncio
import gc
import logging
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from unittest.mock import patch

from katib_api.config.reader import Config
from katib_controller.experiment import asking_ahead
from katib_controller.manager.controller import Controller, Settings
from katib_controller.pods.collector_injection import CollectorSettings
from katib_suggestion._early_stopping import curves
from tests.simulation import invariants, objects
from tests.simulation.api_server import USER, ApiServer
from tests.simulation.borrowing import Borrowing
from tests.simulation.clock import Livelock, VirtualLoop, after, no_wall_clock, now, seconds
from tests.simulation.connection import Connection
from tests.simulation.events import Events
from tests.simulation.faults import FAULTS_END, FaultInjector
from tests.simulation.features import imported_trials
from tests.simulation.job_controller import JobController
from tests.simulation.kubelet import Kubelet
from tests.simulation.scenario import BROKEN, NAMESPACE, draw
from tests.simulation.services import Channel, DbManager, SuggestionService

# In virtual seconds. Everything has ended by the first, and nothing more is asked after the second.
_ALL_OVER = FAULTS_END + 3 * 3600
_ALL_QUIET = _ALL_OVER + 3600

_SETTINGS = Settings("suggestion", CollectorSettings("pykatib", "db"), Config().trial_resources)


@dataclass
class Result:
    seed: int
    # The invariant that was broken first, and how.
    violation: tuple[str, str] | None
    faults: Counter
    endings: Counter
    milestones: Counter
    trace: list


def run_seed(seed):
    scenario = draw(seed)
    simulation = Simulation(scenario).run()
    violation = simulation.violation
    if scenario.is_comparable and not violation:
        faultless = Simulation(scenario.without_faults()).run()
        violation = faultless.violation
        if not violation and (expected := faultless.outcome()) != (found := simulation.outcome()):
            violation = invariants.SAME, f"{found}, and without them {expected}"
    injector, seen = simulation.injector, simulation.invariants
    return Result(seed, violation, injector.fired, seen.endings, seen.milestones, injector.trace)


class _SimulatedController(Controller):
    def __init__(self, connection, channels):
        self._by_address = channels
        super().__init__(connection, _SETTINGS, now)

    def _dial(self, address):
        return self._by_address[address]


class Simulation:
    def __init__(self, scenario):
        self.scenario = scenario
        self.violation = None
        self.injector = FaultInjector(scenario.seed, scenario.rates)
        self.server = ApiServer(self.injector)
        self.db_manager = DbManager()
        self.suggestions = SuggestionService(self.injector)
        self.kubelet = Kubelet(self.server, self.db_manager, self.injector)
        self.borrowing = Borrowing(self.server)
        self.invariants = invariants.Invariants(self)
        JobController(self.server, self.injector)
        Events(self)
        self._connection = self._controller = self._main = None

    def run(self, script=None):
        lately = timedelta(days=1) if self.scenario.has_short_trials else asking_ahead._LATELY
        with (
            patch.object(asking_ahead, "_LATELY", lately),
            no_wall_clock(),
            _without_gc(),
            patch.object(curves, "CurveReader", self.db_manager.curve_reader),
            self._listening_to_logs(),
            asyncio.Runner(loop_factory=VirtualLoop) as runner,
        ):
            try:
                runner.run(self._play(script))
            except Livelock:
                self.violation = self.violation or (invariants.ENDS, "the controller spins")
            except asyncio.CancelledError:
                assert self.violation
            self._connection.is_closed = True
            # What the tasks do as they are cancelled comes in no fixed order.
            self._main = None
            trace = self.injector.trace[:]
        self.injector.trace = trace
        return self

    def fail(self, invariant, complaint):
        if self._main and not self.violation:
            self.violation = invariant, complaint
            self.injector.note(f"VIOLATION of '{invariant}': {complaint}")
            self._main.cancel()

    def apply(self, name):
        obj = next(obj for obj in self.scenario.experiments if objects.name(obj) == name)
        self.server.create(USER, objects.copy(obj))

    def crash(self, downtime=None):
        """Kill the controller, and start another after a while."""
        if self._connection.is_closed:
            return None
        self._connection.is_closed = True
        self._controller.cancel()
        is_long = not self.scenario.is_comparable and self.injector.random() < 0.1
        downtime = downtime or (1000 if is_long else self.injector.span(1, 120))
        self.injector.excuse_delay(downtime)
        after(downtime, self._start_controller)
        return f"for {downtime:.0f} s"

    def outcome(self):
        return {
            objects.name(experiment): (
                objects.ending(experiment),
                sorted(
                    (
                        repr(objects.assignments(t)),
                        objects.ending(t),
                        t["status"].get("observation"),
                    )
                    for t in self.server.children(objects.uid(experiment), "Trial")
                ),
            )
            for experiment in self.server.all("Experiment")
            if objects.name(experiment) != BROKEN
        }

    async def _play(self, script):
        self._main = asyncio.current_task()
        asyncio.get_running_loop().set_exception_handler(self._on_stray_error)
        self._start_controller()
        for obj in self.scenario.experiments:
            delay = self.scenario.starts.get(objects.name(obj), 0) + self.injector.uniform(0, 2)
            after(delay, self.apply, objects.name(obj))
        if any("imports" in obj["spec"].get("warmStart", ()) for obj in self.scenario.experiments):
            self.server.create(USER, imported_trials(NAMESPACE))
        if script:
            self.injector.is_scripted = True
            await script(self)
        while seconds() < FAULTS_END or (
            seconds() < _ALL_OVER and not self.invariants.is_all_over()
        ):
            await asyncio.sleep(60)
            self.invariants.check_waits()
        if self.invariants.is_all_over():
            await asyncio.sleep(_ALL_QUIET + 600 - seconds())
        self.invariants.check_end()
        if self._connection.last_request > _ALL_QUIET:
            self.fail(invariants.ENDS, "the controller goes on asking when all is over")
        await asyncio.sleep(0)

    def _start_controller(self):
        self.injector.note("a controller starts")
        self._connection = Connection(self.server, self.injector, self.crash)
        channels = {
            "suggestion": Channel(self.suggestions, self.injector),
            "db": Channel(self.db_manager, self.injector),
        }
        self._controller = asyncio.create_task(
            _SimulatedController(self._connection, channels).run()
        )
        self._controller.add_done_callback(lambda task: task.cancelled() or task.result())

    def _on_stray_error(self, loop, context):
        error = context.get("exception")
        self.fail(invariants.NO_BUG, _describe(error) if error else context["message"])

    @contextmanager
    def _listening_to_logs(self):
        def hear(record):
            if record.exc_info:
                self.fail(invariants.NO_BUG, _describe(record.exc_info[1]))

        handler = logging.Handler()
        handler.emit = hear
        with patch.object(logging.getLogger(), "handlers", [handler]):
            yield


@contextmanager
def _without_gc():
    """Turn off the garbage collector: a run keeps nearly all that it allocates."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _describe(error):
    return "".join(traceback.format_exception(error))
