"""Gives each forked trial the random state that a fresh process would have.

A generator that a library made without a seed is seeded anew, and one with a seed is left alone.
"""

import gc
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

# A seed from the system is larger than any that a person would write.
_MAX_CHOSEN_SEED = 2**32


class Generators:
    def __init__(self) -> None:
        self._unseeded: dict[int, random.Random] = {}
        self._unseeded_in_numpy: list[Any] = []

    @contextmanager
    def watching(self, refuse: Callable[[str], NoReturn], *, is_lazy: bool) -> Iterator[None]:
        """Note the generators that an import makes, and refuse it if it seeds a global one.

        A lazy import may not draw from one either, since the user's code may have seeded it.
        """
        kind: Any = random.Random
        plain_seed = kind.seed

        def seed(generator: random.Random, a: Any = None, *rest: Any, **named: Any) -> None:
            self._unseeded.pop(id(generator), None)
            if a is None:
                self._unseeded[id(generator)] = generator
            plain_seed(generator, a, *rest, **named)

        # From here, the next 600 numbers move only the position within the state.
        random.seed()
        random.random()
        words, before = random.getstate()[1][:-1], _global_states()
        kind.seed = seed
        try:
            yield
        finally:
            kind.seed = plain_seed
        if random.getstate()[1][:-1] != words or _is_numpy_or_torch_seeded():
            refuse("it seeds a global random generator")
        if is_lazy and not before.items() <= _global_states().items():
            refuse("it draws from a global random generator")

    def find(self) -> None:
        """Find NumPy's generators among the objects that have been made since `gc.freeze`."""
        if numpy_random := sys.modules.get("numpy.random"):
            kinds = set(numpy_random.BitGenerator.__subclasses__())
            made = (each for each in gc.get_objects() if type(each) in kinds)
            self._unseeded_in_numpy += filter(_has_system_seed, made)

    def renew(self) -> None:
        """Seed anew all that had no seed. Python itself does so for the functions of `random`."""
        for generator in self._unseeded.values():
            generator.seed()
        for bits in self._unseeded_in_numpy:
            bits.__init__()
        if torch := sys.modules.get("torch"):
            torch.default_generator.seed()


def _has_system_seed(bits: Any) -> bool:
    entropy = getattr(bits._seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy > _MAX_CHOSEN_SEED**2


def _global_states() -> dict[str, object]:
    states: dict[str, object] = {"random": random.getstate()}
    if numpy_random := sys.modules.get("numpy.random"):
        _, key, *rest = numpy_random.get_state()
        states["numpy"] = key.tobytes(), rest
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.default_generator.get_state().tolist()
    return states


def _is_numpy_or_torch_seeded() -> bool:
    numpy_random, torch = map(sys.modules.get, ("numpy.random", "torch"))
    if numpy_random and not _has_system_seed(numpy_random.mtrand._rand._bit_generator):
        return True
    return torch is not None and torch.initial_seed() < _MAX_CHOSEN_SEED
