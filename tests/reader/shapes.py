"""The field types of docs/reference/formats/format.md."""

from collections.abc import Callable
from typing import Any

from ipld import Cid, encode

# A shape tells whether a decoded value has the right type.
Shape = Callable[[Any], bool]


def of_type(kind: type) -> Shape:
    return lambda value: type(value) is kind


def sized(length: int) -> Shape:
    return lambda value: type(value) is bytes and len(value) == length


def integer(bits: int, lowest: int = 0) -> Shape:
    return lambda value: type(value) is int and 0 <= value - lowest < 1 << bits


def constant(expected: object) -> Shape:
    return lambda value: encode(value) == encode(expected)


def nullable(shape: Shape) -> Shape:
    return lambda value: value is None or shape(value)


def many(shape: Shape) -> Shape:
    return lambda value: type(value) is list and all(map(shape, value))


def row(*shapes: Shape) -> Shape:
    return lambda value: (
        type(value) is list and len(value) == len(shapes) and all(s(v) for s, v in zip(shapes, value))
    )


def fields(**shapes: Shape) -> Shape:
    """A name that ends in `_` is that of a field which may be left out."""
    required = {name for name in shapes if not name.endswith("_")}
    known = {name.removesuffix("_"): shape for name, shape in shapes.items()}
    return lambda value: (
        type(value) is dict
        and required <= value.keys() <= known.keys()
        and all(known[k](v) for k, v in value.items())
    )


def typed(kind: str, **shapes: Shape) -> Shape:
    return fields(type=constant(kind), v=constant(1), **shapes)


HASH, SIGNATURE, TEXT, BYTES, LINK = sized(32), sized(64), of_type(str), of_type(bytes), of_type(Cid)
U16, U32, U64, TIME = integer(16), integer(32), integer(64), integer(64, -(1 << 63))
