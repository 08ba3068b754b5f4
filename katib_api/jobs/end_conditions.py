r"""Success and failure conditions: the part of GJSON's path language that jobs need.

Understood are keys and indexes (`a.b.0`, `\.` for a literal dot), `|`, `#`, `@this`, array
multipaths (`[a,b]`) and queries (`#(...)` for the first match, `#(...)#` for all), which may nest
and compare with `==`, `!=`, `<`, `<=`, `>`, `>=`, `%` and `!%`. Anything else is refused when it
is compiled, because a condition that silently never matches leaves a trial running for ever.
"""

import json
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

from katib_api.models.kinds import Object
from katib_api.models.problems import quote

_MAX_LENGTH = 1000
_MAX_DEPTH = 10
_MAX_MULTIPATH_ITEMS = 8
_ABSENT = object()
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_QUERY = re.compile(r"#(?:\((?P<test>.*)\)|\[(?P<old_test>.*)\])(?P<all>#?)", re.DOTALL)
_KEY = re.compile(r"(?:\\.|[\w/:-])+", re.DOTALL)
_OPERATOR = re.compile(r"==|!=|<=|>=|!%|[=<>%]")
_BARE_OPERAND = re.compile(r"[\w.+-]+")
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

# Takes a JSON value to another, or to _ABSENT.
_Step = Callable[[Any], Any]


class ConditionError(ValueError):
    """The expression is not GJSON, or not the part of it that is understood."""


@dataclass(frozen=True)
class JobCondition:
    _find: _Step

    def match(self, job: Object) -> Object | None:
        """Return the object that the path finds, or the first of an array.

        A scalar never matches. A match can be an empty dict, so compare the result with None.
        """
        found = self._find(job)
        if isinstance(found, list) and found:
            return found[0] if isinstance(found[0], dict) else {}
        return found if isinstance(found, dict) else None


@lru_cache(maxsize=256)
def compile_condition(expression: str) -> JobCondition:
    if len(expression) > _MAX_LENGTH:
        raise ConditionError(f"it is longer than {_MAX_LENGTH} characters")
    # Each item of a multipath can copy the whole value, so a chain of them grows exponentially.
    if expression.count(",") >= _MAX_MULTIPATH_ITEMS:
        raise ConditionError(f"it lists more than {_MAX_MULTIPATH_ITEMS} paths")
    return JobCondition(_path(expression.strip()))


def _path(text: str) -> _Step:
    return partial(_chain, [_dotted(_split(part, ".")) for part in _split(text, "|")])


def _dotted(components: list[str]) -> _Step:
    """Compile a path without pipes. After `#` or `#(...)#`, the rest applies to each element."""
    steps = []
    for index, component in enumerate(components):
        rest = components[index + 1 :]
        query = _QUERY.fullmatch(component)
        if rest and (component == "#" or (query and query["all"])):
            if query:
                steps.append(_component(component))
            return partial(_chain, [*steps, partial(_for_each, _dotted(rest))])
        steps.append(_component(component))
    return partial(_chain, steps)


def _component(text: str) -> _Step:
    if text == "@this":
        return lambda value: value
    if text == "#":
        return lambda value: len(value) if isinstance(value, list) else _ABSENT
    if query := _QUERY.fullmatch(text):
        test = _test(query["test"] or query["old_test"] or "")
        return partial(_search, test, bool(query["all"]))
    if text.startswith("[") and text.endswith("]"):
        paths = [_path(item.strip()) for item in _split(text[1:-1], ",")]
        return lambda value: [found for path in paths if (found := path(value)) is not _ABSENT]
    if _KEY.fullmatch(text):
        return partial(_member, re.sub(r"\\(.)", r"\1", text))
    if not text:
        raise ConditionError("a part of the path is empty")
    raise ConditionError(f"{quote(text)} is not a key, a query, a [multipath] or @this")


def _member(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return value.get(key, _ABSENT)
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    return _ABSENT


def _chain(steps: list[_Step], value: Any) -> Any:
    for step in steps:
        value = step(value)
        if value is _ABSENT:
            break
    return value


def _for_each(step: _Step, value: Any) -> Any:
    if not isinstance(value, list):
        return _ABSENT
    return [found for item in value if (found := step(item)) is not _ABSENT]


def _search(test: Callable[[Any], bool], find_all: bool, value: Any) -> Any:
    if not isinstance(value, list):
        return _ABSENT
    matches = filter(test, value)
    return list(matches) if find_all else next(matches, _ABSENT)


def _test(text: str) -> Callable[[Any], bool]:
    """Compile the inside of a query: a path that must exist, or a comparison."""
    sign = next((m for i in _outermost(text) if (m := _OPERATOR.match(text, i))), None)
    if sign is None:
        path = _path(text.strip())
        return lambda item: path(item) is not _ABSENT
    subject = _path(text[: sign.start()].strip() or "@this")
    operand = _operand(text[sign.end() :].strip())
    symbol = sign[0]
    return lambda item: _compare(subject(item), symbol, operand)


def _operand(text: str) -> str:
    if _BARE_OPERAND.fullmatch(text):
        return text
    if text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text))
    raise ConditionError(f"{quote(text)} is not one number, word or text in double quotes")


def _compare(value: Any, symbol: str, operand: str) -> bool:
    """Compare as GJSON does: the value's type decides how the operand is read."""
    if symbol in ("%", "!%"):
        pattern = operand.replace("[", "[[]")
        return isinstance(value, str) and fnmatchcase(value, pattern) == (symbol == "%")
    compare = _COMPARISONS[symbol]
    if isinstance(value, bool):
        return compare(json.dumps(value), operand)
    if isinstance(value, int | float):
        try:
            return compare(value, float(operand))
        except ValueError:
            return compare(value, 0)
    return isinstance(value, str) and compare(value, operand)


def _split(text: str, separator: str) -> list[str]:
    cuts = [-1, *(i for i in _outermost(text) if text[i] == separator), len(text)]
    return [text[start + 1 : end] for start, end in pairwise(cuts)]


def _outermost(text: str) -> Iterator[int]:
    """Yield the positions that are outside all brackets and quotes, and not escaped."""
    expected_closers: list[str] = []
    escaped = False
    for position, character in enumerate(text):
        if escaped or character == "\\":
            escaped = not escaped
        elif expected_closers and character == expected_closers[-1]:
            expected_closers.pop()
        elif expected_closers and expected_closers[-1] == '"':
            continue
        elif character == '"' or character in _CLOSERS:
            expected_closers.append(_CLOSERS.get(character, '"'))
            if len(expected_closers) > _MAX_DEPTH:
                raise ConditionError(f"it nests more than {_MAX_DEPTH} deep")
        elif character in _CLOSERS.values():
            raise ConditionError(f"{character} closes nothing")
        elif not expected_closers:
            yield position
    if expected_closers:
        raise ConditionError(f"a closing {expected_closers[-1]} is missing")
