"""Tells quickly whether output has any of a few words, as most of it has none."""

import re
from collections.abc import Iterable

_SHORTEST_ENDING = 3


class Mentions:
    """Finds each word as it is given, in lower case or in capitals, with either first letter.

    To put all output in lower case first would take as long again.
    """

    def __init__(self, words: Iterable[str]) -> None:
        spellings = {way.encode() for word in words for way in _spellings(word)}
        # Each with its capitals, which are rare: one byte is found much faster than a word.
        self._spellings = [(s, set(re.findall(rb"[A-Z]", s))) for s in sorted(spellings)]
        self.search = re.compile(b"|".join(map(re.escape, sorted(spellings)))).search

    def may_be_in(self, text: bytes) -> bool:
        return any(
            all(capital in text for capital in capitals) and spelling in text
            for spelling, capitals in self._spellings
        )


def _spellings(word: str) -> list[str]:
    """Of a longer word, without its first letter."""
    if len(word) <= _SHORTEST_ENDING:
        return [word, word.lower(), word.upper(), word.capitalize()]
    return [word[1:], word[1:].lower(), word[1:].upper(), word.title()[1:]]
