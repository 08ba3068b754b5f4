"""All that is random in a run, and the record of what happened."""

import math
from collections import Counter
from random import Random

from tests.simulation.clock import seconds

# In virtual seconds. No fault begins later.
FAULTS_END = 1800


class FaultInjector(Random):
    def __init__(self, seed, rates):
        super().__init__(f"{seed}/world")
        self.name = seed
        self._rates = rates
        self.armed = []
        self.is_scripted = False
        self.fired = Counter()
        # Pairs of a time and a sentence or a Write.
        self.trace = []
        # Until then, a fault may have kept the controller from seeing or saying something.
        self.excused_until = 0.0

    def happens(self, fault, detail=""):
        """Whether a fault that has a rate happens now."""
        rate = self._rates.get(fault)
        if self.armed and (due := [a for a in self.armed if f"{fault} {detail}".startswith(a)]):
            self.armed.remove(due[0])
        elif not (rate and self.random() < rate and seconds() < FAULTS_END):
            return False
        self.fire(fault, detail)
        return True

    def arm(self, fault, detail):
        """Make a fault happen once, where its detail begins with `detail`."""
        self.armed.append(f"{fault} {detail}")

    def fire(self, fault, detail=""):
        self.fired[fault] += 1
        self.note(f"FAULT {fault} {detail}")
        self.excuse_delay(0)

    def excuse_delay(self, duration):
        self.excused_until = max(self.excused_until, seconds() + duration)

    def note(self, what):
        self.trace.append((seconds(), what))

    def delay(self, shortest, longest):
        """Return the length of a delay that is a fault. A staged one is the worst."""
        return longest if self.is_scripted or self.random() < 0.4 else self.span(shortest, longest)

    def span(self, shortest, longest):
        """Draw a log-uniform duration."""
        return math.exp(self.uniform(math.log(shortest), math.log(longest)))


class Outages:
    def __init__(self):
        self.until = 0.0
        self.total = 0.0

    def begin(self, duration):
        end = max(self.until, seconds() + duration)
        self.total += end - max(self.until, seconds())
        self.until = end

    @property
    def is_down(self):
        return seconds() < self.until
