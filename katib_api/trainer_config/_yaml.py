"""Finds the values in YAML text. It builds no objects, so any tag will do."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from katib_api.trainer_config._entry import MAX_DEPTH, BadConfig, Entry, Kind, too_deep

_KINDS: dict[str, Kind] = {
    "tag:yaml.org,2002:int": "int",
    "tag:yaml.org,2002:float": "float",
    "tag:yaml.org,2002:bool": "bool",
    "tag:yaml.org,2002:null": "null",
    "tag:yaml.org,2002:str": "text",
}
# 1e-3 is text to YAML 1.1, and a number to YAML 1.2 and to whoever wrote it.
_WITH_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", re.ASCII)
_ANCHOR_AND_TAG = re.compile(r"(?:[&!][^\s]*(?:\s+(?:#.*)?)*)*")
# PyYAML's own parser refuses a tab after a line's first word, which libyaml and the standard allow.
_TAB_AFTER_A_WORD = re.compile(r"(?<=\S)[ \t]+")


def yaml_entries(text: str) -> list[Entry]:
    # Not libyaml's parser, whose versions differ in what a position counts.
    spaced = _TAB_AFTER_A_WORD.sub(lambda found: " " * len(found[0]), text)
    try:
        return _Scanner(text, yaml.parse(spaced, Loader=yaml.SafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        fix = "Check the brackets and quotes, and use plain spaces, not tabs or no-break spaces."
        raise BadConfig(f"this is not valid YAML ({error.problem})", fix, line) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise BadConfig("this line has a control character", "Remove it.", line) from None


class _Scanner:
    def __init__(self, text: str, events: Iterator[Any]) -> None:
        self._text = text
        self._events = events
        self._anchors: dict[str, Entry] = {}
        self._entries: list[Entry] = []

    def document(self) -> list[Entry]:
        has_content = False
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                is_empty = self._node(next(self._events), ()).kind == "null"
                if has_content and not is_empty:
                    line = event.start_mark.line + 1 if event.start_mark else None
                    raise BadConfig("a second document begins here", "Keep one.", line)
                has_content |= not is_empty
        return self._entries

    def _node(self, event: Any, keys: tuple[str | int, ...], *, is_key: bool = False) -> Entry:
        if len(keys) > MAX_DEPTH:
            raise too_deep()
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                cause = f"no anchor &{event.anchor} comes before this alias"
                raise BadConfig(cause, "Define it first.", self._text.count("\n", 0, start) + 1)
            anchored = self._anchors[event.anchor]
            entry = replace(anchored, keys=keys, start=start, end=end, is_alias=True, lead="")
        else:
            # They stay, so that aliases follow the new value.
            properties = _ANCHOR_AND_TAG.match(self._text, start)
            start = properties.end() if properties else start
            if isinstance(event, yaml.ScalarEvent):
                entry = self._scalar(event, keys, min(start, end))
            else:
                entry = self._collection(event, keys, start)
            entry = replace(entry, tag=event.tag) if event.tag else entry
            if event.anchor:
                self._anchors[event.anchor] = entry
        if keys and not is_key:
            self._entries.append(entry)
        return entry

    def _scalar(self, event: Any, keys: tuple[str | int, ...], start: int) -> Entry:
        written = self._text[start : event.end_mark.index].rstrip()
        resolver: Any = yaml.resolver.Resolver()
        tag = event.tag or resolver.resolve(yaml.ScalarNode, event.value, event.implicit)
        is_float = event.implicit[0] and _WITH_EXPONENT.fullmatch(event.value)
        kind = "float" if is_float else _KINDS.get(tag, "other")
        lead = "" if written else " "
        return Entry(keys, kind, event.value, start, start + len(written), lead=lead)

    def _collection(self, opening: Any, keys: tuple[str | int, ...], start: int) -> Entry:
        is_list, count, end = isinstance(opening, yaml.SequenceStartEvent), 0, start
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if is_list:
                end = self._node(event, (*keys, count)).end
            else:
                key = self._node(event, (*keys, "?"), is_key=True).text
                end = self._node(next(self._events), (*keys, key)).end
            count += 1
        kind: Kind = "list" if is_list else "mapping"
        if opening.flow_style and event.end_mark:
            return Entry(keys, kind, "", start, event.end_mark.index)
        # The dashes of a list may stand right below its key, where a bracket may not.
        return Entry(keys, kind, "", start, end, lead=" ")
