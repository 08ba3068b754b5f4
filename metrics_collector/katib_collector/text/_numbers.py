"""Numbers as trainers print them, and those that cannot be read for certain."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

FINITE = rb"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
NOT_FINITE = rb"[+-]?(?i:nan|inf(?:inity)?)(?!\w)"

WRAPPER = rb"(?:\w{1,20}\.){0,2}(?:[Tt]ensor|(?:Device)?[Aa]rray|b?float\d*|u?int\d*|Decimal)\("
NUMBER = rb"""(?:%b[ \t]*(?P<list>\[+[ \t]*)?)?["']?(?P<value>(?>%b|%b))(?(list)[ \t]*\])""" % (
    WRAPPER,
    FINITE,
    NOT_FINITE,
)
# `loss=` and then the end of the line, the end of the item, or the next `name=`.
NOTHING = rb"(?<==)(?=[ \t]*(?:[\r\n]|[,;|\])}])|[ \t]+[\w./-]+=)"
# After a colon these make a count (`98/100`), a time or a date, not a value.
SECOND_NUMBER = re.compile(rb"[/:-]\d")
# How TensorFlow prints a tensor's name: 'loss:0'.
TENSOR_INDEX = re.compile(rb""":\d+["']""")

_DIGITS_CONTINUE = re.compile(
    (
        r"[,._]\d"
        # Thousands, as Swiss and French locales set them apart.
        "|(?:'|\N{RIGHT SINGLE QUOTATION MARK}|\N{NO-BREAK SPACE}|\N{NARROW NO-BREAK SPACE})"
        r"\d{3}"
        # An exponent in Fortran's notation, or with a typeset sign.
        r"|[dD][+-]\d\d"
        "|[eE]\N{MINUS SIGN}"
        # Hexadecimal.
        r"|(?<=(?<![\d.])0)[xX][\da-fA-F]"
    ).encode()
)
_FRACTION = re.compile(rb"[.eE]")
_THOUSANDS_WITH_DOT = re.compile(rb"[+-]?[1-9]\d{0,2}\.\d{3}")
_WORD = re.compile(rb"\S{0,40}")

# Only with a fraction or a second comma is it certain that a comma is no decimal point.
_THOUSANDS = re.compile(rb"[+-]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})(?![.,]?\d)")
_SHARE = re.compile(rb"(\d{1,15})/(\d{1,15})(?=[ ]*\([ ]*[\d.]+[ ]?%\))")
_POWERS = {b"k": 3, b"K": 3, b"M": 6, b"G": 9, b"B": 9, b"T": 12}
_POWER = re.compile(rb"(?:[kKMGT]|(?<=\.\d)B|(?<=\.\d\d)B| [kKM](?= *(?:[,|\r\n]|\Z)))(?![\w/])")
_UNIT = re.compile(
    r"(?: ?(%|[nmuµ]s|secs?|min|[kKMGT]i?B)|([smhB])| (s|h)(?= *[,|\r\n]))(?![\w=:])".encode()
)


class Quantity(NamedTuple):
    end: int
    unit: str = ""
    # Converts the text up to `end` into the value, unless it is the value already.
    convert: Callable[[bytes], str | None] | None = None


def quantity_at(text: bytes, start: int, end: int) -> Quantity:
    """Return the whole of the value that begins with the number `text[start:end]`."""
    if grouped := _THOUSANDS.match(text, start):
        return Quantity(grouped.end(), _unit_at(text, grouped.end()), _without_commas)
    if share := _SHARE.match(text, start):
        return Quantity(share.end(), "%", _percentage)
    if text[end - 1 : end].isdigit() and (power := _POWER.match(text, end)):
        return Quantity(power.end(), "", _multiplied)
    return Quantity(end, _unit_at(text, end))


def _unit_at(text: bytes, position: int) -> str:
    found = _UNIT.match(text, position)
    return found[found.lastindex or 0].decode() if found else ""


def _without_commas(text: bytes) -> str:
    return text.replace(b",", b"").decode()


def _percentage(text: bytes) -> str:
    """Return the percentage of `9871/10000`, which has more digits than its `(99%)`."""
    part, whole = map(int, text.split(b"/"))
    return repr(round(100 * part / whole, 10) if whole else math.nan)


def _multiplied(text: bytes) -> str:
    number = float(text[:-1])
    return repr(float(Decimal(repr(number)).scaleb(_POWERS[text[-1:]])))


def constant(value: str | None) -> Callable[[bytes], str | None]:
    """Return a converter that gives `value` for any text. None means that it cannot be read."""
    return lambda _: value


def digits_continue(text: bytes, end: int) -> bool:
    return bool(_DIGITS_CONTINUE.match(text, end)) or text[end : end + 1] in (b"x", b"X")


def is_part_of_a_number(text: bytes, start: int, end: int) -> bool:
    """Return whether `text[start:end]` only begins a number that we cannot read, as in `0,5`."""
    if not _DIGITS_CONTINUE.match(text, end):
        return False
    if text[end : end + 1] != b",":
        return True
    # After `0.5` a comma can only begin the next item; after `1` or `1.234` it may be the number's.
    return not _FRACTION.search(text, start, end) or bool(
        _THOUSANDS_WITH_DOT.fullmatch(text, start, end)
    )


def skip_warning(text: bytes, start: int, value_start: int) -> str:
    """Return a warning that quotes `text` from `start` to the end of the value."""
    word = _WORD.match(text, value_start)
    quoted = text[max(start, value_start - 80) : word.end() if word else value_start]
    return (
        f'"{quoted.decode(errors="replace")}" was skipped, with any like it: it is not one plain '
        "number. Print values as in 1234.5."
    )
