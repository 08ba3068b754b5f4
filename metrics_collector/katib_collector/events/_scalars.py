"""Reads the numbers in summary values, and formats them as the trainer would print them."""

import math
import struct
from array import array
from collections.abc import Callable
from itertools import compress, count, repeat
from operator import mul, not_, truediv
from typing import Any, NamedTuple, TypeAlias

from katib_api.rpc.tfevents_pb2 import Tensor, Value

# A float32, which is yet to be formatted, or the text of any other number.
Scalar: TypeAlias = float | str

_FLOAT32 = struct.Struct("<f")
_FLOAT16 = struct.Struct("<e")
_BITS16 = struct.Struct("<H")
_FRACTION_BITS = 23
# From this stored exponent on, the gap between float32 numbers is 1 or more.
_WHOLE_EXPONENT = 150
# Three times as fast as `round`.
_round = float.__round__


def read_scalar(value: Value) -> Scalar | None:
    """Return the number in a value, or None for an image, a histogram, text and the like."""
    return value.simple_value if value.HasField("simple_value") else _read_tensor(value.tensor)


def format_scalars(scalars: list[Scalar]) -> tuple[list[str], list[float]]:
    """Return each scalar's text, and the number that this text parses to."""
    # Only a float32 with a fraction takes work. A zero keeps the place of each other scalar.
    fractions = [s if type(s) is float and s % 1.0 > 0.0 else 0.0 for s in scalars]
    numbers = _shortest_decimals(fractions)
    texts = list(map(float.__format__, numbers, repeat(".9g")))
    for index in compress(count(), map(not_, fractions)):
        texts[index], numbers[index] = str(scalars[index]), float(scalars[index])
    return texts, numbers


def _read_tensor(tensor: Tensor) -> Scalar | None:
    storage = _STORAGE.get(tensor.type)
    dimensions = tensor.shape.dimensions
    if storage is None or (dimensions and any(d.size != 1 for d in dimensions)):
        return None
    if content := tensor.tensor_content:
        if len(content) != storage.packed.size:
            return None
        (element,) = storage.packed.unpack(content)
    else:
        # TensorFlow reads a tensor with no element given as zeros.
        zero = storage.packed.unpack(bytes(storage.packed.size))
        element, *others = getattr(tensor, storage.list_field)[:2] or zero
        if others:
            return None
    return storage.read(element)


def _shortest_decimals(numbers: list[float]) -> list[float]:
    """Return for each float32 the shortest decimal that rounds to it: 0.9, not 0.899999976."""
    as_bits = array("I", array("f", numbers).tobytes())
    scales = [_COARSE_SCALES[bits >> _FRACTION_BITS & 0xFF] for bits in as_bits]
    # Python divides integers exactly, so these are the very floats that the digits parse to.
    decimals = list(map(truediv, map(_round, map(mul, numbers, scales)), scales))
    for finer in (10, 100):
        if (read_back := array("f", decimals).tolist()) == numbers:
            break
        decimals = [
            decimal if back == number else _round(number * (fine := scale * finer)) / fine
            for number, scale, decimal, back in zip(
                numbers, scales, decimals, read_back, strict=True
            )
        ]
    return decimals


def _coarse_scale(exponent: int) -> int:
    """Return the first power of ten to round by, for float32 with this stored exponent.

    Its steps are wider than the gap between such numbers. So at most one of its steps rounds to a
    given number, and any shorter decimal that does is that same step.
    """
    gaps_in_one = 2 ** (_WHOLE_EXPONENT - max(exponent, 1))
    scale: int = 10 ** math.floor(math.log10(gaps_in_one))
    return scale


_COARSE_SCALES = [_coarse_scale(exponent) for exponent in range(_WHOLE_EXPONENT)]


def _read_bfloat16(bits: int) -> float:
    number: float = _FLOAT32.unpack(b"\0\0" + _BITS16.pack(bits & 0xFFFF))[0]
    return number


def _read_float16(bits: int) -> str:
    (number,) = _FLOAT16.unpack(_BITS16.pack(bits & 0xFFFF))
    if number.is_integer() or not math.isfinite(number):
        return repr(number)
    texts = (f"{number:.{digits}g}" for digits in (3, 4, 5))
    return next(text for text in texts if _FLOAT16.pack(float(text)) == _FLOAT16.pack(number))


class _Storage(NamedTuple):
    packed: struct.Struct
    list_field: str
    read: Callable[[Any], Scalar] = repr


_STORAGE = {
    Tensor.FLOAT32: _Storage(_FLOAT32, "float_val", float),
    Tensor.FLOAT64: _Storage(struct.Struct("<d"), "double_val"),
    Tensor.FLOAT16: _Storage(_BITS16, "half_val", _read_float16),
    Tensor.BFLOAT16: _Storage(_BITS16, "half_val", _read_bfloat16),
    Tensor.INT8: _Storage(struct.Struct("<b"), "int_val"),
    Tensor.INT16: _Storage(struct.Struct("<h"), "int_val"),
    Tensor.INT32: _Storage(struct.Struct("<i"), "int_val"),
    Tensor.INT64: _Storage(struct.Struct("<q"), "int64_val"),
    Tensor.UINT8: _Storage(struct.Struct("<B"), "int_val"),
    Tensor.UINT16: _Storage(_BITS16, "int_val"),
    Tensor.UINT32: _Storage(struct.Struct("<I"), "uint32_val"),
    Tensor.UINT64: _Storage(struct.Struct("<Q"), "uint64_val"),
}
