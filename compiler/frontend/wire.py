"""Counts the nodes of a serialized ONNX model without parsing them."""

from collections.abc import Iterator
from itertools import islice

GRAPH_FIELD, NODE_FIELD = 7, 1
VARINT, LENGTH_DELIMITED = 0, 2


def read_varint(content: memoryview, at: int) -> tuple[int, int]:
    """The number at an offset, and the offset after it."""
    value = 0
    for index, byte in enumerate(content[at : at + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, at + index + 1
    return value, len(content)


def messages(content: memoryview, field: int, most_fields: int) -> Iterator[memoryview]:
    """Stops at anything that a model or a graph does not hold, and leaves the complaint to the parser."""
    at = 0
    for _ in range(most_fields):
        tag, at = read_varint(content, at)
        value, at = read_varint(content, at)
        if tag < 8 or tag & 7 not in (VARINT, LENGTH_DELIMITED):
            return
        if tag & 7 == LENGTH_DELIMITED:
            if tag >> 3 == field:
                yield content[at : at + value]
            at += value


def count_nodes(content: bytes, most: int) -> int:
    """Up to `most`. Serializers write a graph's nodes before its other fields."""
    graphs = islice(messages(memoryview(content), GRAPH_FIELD, most), 1)
    return sum(1 for graph in graphs for _ in messages(graph, NODE_FIELD, most))
