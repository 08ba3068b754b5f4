"""Tells quickly whether output has any of a few words, as most of it has none."""

import re
from collections.abc import Iterable

_SHORTEST_ENDING = 3


class KeywordSearch:
    """Finds each word as it is given, in lower case or in capitals, with either first letter.

    To put all output in lower case first would take as long again.
    """

    def __init__(self, words: Iterable[str]) -> None:
        variants = {way.encode() for word in words for way in _variants(word)}
        # Each with its capitals, which are rare: one byte is found much faster than a word.
        self._variants = [(s, set(re.findall(rb"[A-Z]", s))) for s in sorted(variants)]
        self.search = re.compile(b"|".join(map(re.escape, sorted(variants)))).search

    def occurs_in(self, text: bytes) -> bool:
        return any(
            all(capital in text for capital in capitals) and variant in text
            for variant, capitals in self._variants
        )


def _variants(word: str) -> list[str]:
    """Return a word in each case, without its first letter if it is long enough."""
    if len(word) <= _SHORTEST_ENDING:
        return [word, word.lower(), word.upper(), word.capitalize()]
    return [word[1:], word[1:].lower(), word[1:].upper(), word.title()[1:]]
