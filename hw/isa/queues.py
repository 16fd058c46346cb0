"""Instructions to the start of a memory image, and back to text."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from amaranth.lib import data

from accelc.hw.isa.array import ARRAY, DRAIN
from accelc.hw.isa.common import (
    CHUNK_BYTES,
    OPCODE_BITS,
    PREFETCH_CHUNKS,
    QUEUE_SLOTS,
    QUEUE_WORD_BITS,
    WAIT,
    Opcode,
    queue_words,
)
from accelc.hw.isa.encoding import Fields, decode, encode
from accelc.hw.isa.transfer import TRANSFER, WEIGHTS
from accelc.hw.isa.vector import VECTOR
from accelc.hw.registers import Unit

LAYOUTS: dict[Unit, data.Layout] = {
    Unit.LOAD: TRANSFER,
    Unit.WEIGHTS: WEIGHTS,
    Unit.ARRAY: ARRAY,
    Unit.DRAIN: DRAIN,
    Unit.VECTOR: VECTOR,
    Unit.STORE: TRANSFER,
}

_WORD_BYTES = QUEUE_WORD_BITS // 8
_RUN_BYTES = {unit: queue_words(layout) * _WORD_BYTES for unit, layout in LAYOUTS.items()}
_END = Opcode.END.to_bytes(_WORD_BYTES, "little")


def run(unit: Unit, fields: Fields) -> bytes:
    return (encode(LAYOUTS[unit], fields) << OPCODE_BITS | Opcode.RUN).to_bytes(_RUN_BYTES[unit], "little")


def wait(unit: Unit, retired: int) -> bytes:
    """Holds the queue that it stands in until `unit` has retired that many RUN instructions."""
    operands = encode(WAIT, {"unit": unit, "retired": retired})
    return (operands << OPCODE_BITS | Opcode.WAIT).to_bytes(_WORD_BYTES, "little")


def assemble(queues: Mapping[Unit, Iterable[bytes]]) -> bytes:
    """Ends and interleaves the queues. A unit that is left out gets an empty one."""
    ended = {unit: b"".join(queues.get(unit, ())) + _END for unit in Unit}
    chunks = -(-max(map(len, ended.values())) // CHUNK_BYTES) + PREFETCH_CHUNKS
    image = np.zeros((chunks, QUEUE_SLOTS, CHUNK_BYTES), np.uint8)
    for unit, queue in ended.items():
        image[:, unit] = np.frombuffer(queue.ljust(chunks * CHUNK_BYTES, b"\0"), np.uint8).reshape(chunks, -1)
    return image.tobytes()


class Instruction(NamedTuple):
    opcode: Opcode | None
    """None if it is illegal. `fields` then holds its `bits`."""
    fields: Fields
    position: int
    """Of its first byte in the queue."""


def read_queue(image: bytes, unit: Unit) -> Iterator[Instruction]:
    """Up to END or an illegal instruction."""
    chunks = len(image) // (QUEUE_SLOTS * CHUNK_BYTES)
    interleaved = np.frombuffer(image, np.uint8, chunks * QUEUE_SLOTS * CHUNK_BYTES)
    queue, position = interleaved.reshape(chunks, QUEUE_SLOTS, CHUNK_BYTES)[:, unit].tobytes(), 0
    while position < len(queue):
        opcode = queue[position] % (1 << OPCODE_BITS)
        size = _RUN_BYTES[unit] if opcode == Opcode.RUN else _WORD_BYTES
        bits = int.from_bytes(queue[position : position + size], "little")
        if opcode == Opcode.RUN:
            yield Instruction(Opcode.RUN, decode(LAYOUTS[unit], bits >> OPCODE_BITS), position)
        elif opcode == Opcode.WAIT and (operands := decode(WAIT, bits >> OPCODE_BITS))["unit"] < len(Unit):
            yield Instruction(Opcode.WAIT, operands, position)
        else:
            yield Instruction(Opcode.END if opcode == Opcode.END else None, {"bits": bits}, position)
            return
        position += size


def disassemble(image: bytes) -> str:
    """Lists each queue. A RUN has the count that a WAIT for it names, and shows the fields that are not 0."""
    lines = []
    for unit in Unit:
        lines.append(f"{unit.name}:")
        runs = 0
        for opcode, fields, _ in read_queue(image, unit):
            if opcode == Opcode.RUN:
                runs += 1
                lines.append(" ".join([f"{runs:8} run", *_settings(fields)]))
            elif opcode == Opcode.WAIT:
                lines.append(f"{'':8} wait {Unit(fields['unit']).name} {fields['retired']}")
            else:
                lines.append(f"{'':8} end" if opcode else f"{'':8} illegal {fields['bits']:#018x}")
    return "\n".join(lines) + "\n"


def _settings(fields: Fields, prefix: str = "") -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{name}.")
        elif value:
            yield f"{prefix}{name}={value}"
