"""Fields to bits and back, far faster than Amaranth's constants."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from amaranth.hdl import Shape
from amaranth.lib import data

Fields = Mapping[str, Any]
"""A value for each field of a layout, nested as the layout is. A field left out is zero."""


class FieldOverflow(ValueError):
    pass


class _Field(NamedTuple):
    offset: int
    mask: int
    lowest: int
    nested: data.Layout | None


_tables: dict[int, tuple[data.Layout, dict[str, _Field]]] = {}


def _table(layout: data.Layout) -> dict[str, _Field]:
    # Layouts cannot be hashed. Holding each one keeps its id from being used again.
    if id(layout) not in _tables:
        fields = {}
        for name, field in layout:
            shape = Shape.cast(field.shape)
            lowest = -(1 << (shape.width - 1)) if shape.signed else 0
            nested = field.shape if isinstance(field.shape, data.Layout) else None
            fields[name] = _Field(field.offset, (1 << shape.width) - 1, lowest, nested)
        _tables[id(layout)] = layout, fields
    return _tables[id(layout)][1]


def encode(layout: data.Layout, fields: Fields) -> int:
    table = _table(layout)
    bits = 0
    for name, value in fields.items():
        offset, mask, lowest, nested = table[name]
        value = int(value) if nested is None else encode(nested, value)
        if not lowest <= value <= lowest + mask:
            raise FieldOverflow(f"{name} is {value}, outside {lowest}..{lowest + mask}")
        bits |= (value & mask) << offset
    return bits


def decode(layout: data.Layout, bits: int) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, (offset, mask, lowest, nested) in _table(layout).items():
        value = (((bits >> offset) - lowest) & mask) + lowest
        fields[name] = value if nested is None else decode(nested, value)
    return fields
