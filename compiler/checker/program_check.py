"""Takes each instruction's accesses, in an order that the core could, through DDR and the scratchpad."""

import math
from bisect import bisect_right

import numpy as np

from accelc.compiler.checker import array_footprints
from accelc.compiler.checker.order import Order, Step
from accelc.compiler.checker.spaces import EMPTY, GIVEN, MARKS, Space
from accelc.compiler.checker.vector_footprints import vector_reads, vector_writes
from accelc.compiler.checker.walks import offsets, wrapped
from accelc.compiler.program import Program
from accelc.errors import CheckFailed
from accelc.golden.graph import Array, Constant, Graph
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES, Architecture
from accelc.hw.isa.common import TABLE_ADDRESSES, TABLE_ENTRIES
from accelc.hw.isa.encoding import Fields
from accelc.hw.isa.vector import Geometry
from accelc.hw.layout import tensor_bytes
from accelc.hw.registers import Unit

NOWHERE = -1


def check_program(program: Program, graph: Graph, architecture: Architecture) -> None:
    """Raises CheckFailed, naming the first instruction that breaks a rule.

    The program must end. Each word that it reads must be given, or surely written by then, and no word may be
    written while an earlier access to it could be under way. In DDR it must write every word of its tensors
    and nothing else. `graph` only tells which tensors are given, and their shapes.
    """
    try:
        _Check(program, graph, architecture).run()
    except CheckFailed as error:
        raise CheckFailed(f"the program is unsafe: {error}") from None


def writable_bytes(program: Program, graph: Graph) -> list[range]:
    """The tensors that a frame makes. Every other byte of the image is a guard."""
    given, shapes = {*graph.inputs, *(op.name for op in graph.ops if isinstance(op, Constant))}, graph.shapes
    return [
        range(offset, offset + tensor_bytes(shapes[name]))
        for name, offset in program.tensor_offsets.items()
        if name not in given
    ]


def _words(start: int, size: int) -> slice:
    return slice(start // WORD_BYTES, (start + size) // WORD_BYTES)


def _memory_loops(walk: Fields) -> list[tuple[int, int]]:
    rows, runs = (walk["last_row"] + 1, walk["row_step"]), (walk["last_run"] + 1, walk["run_step"])
    return [rows, runs, (walk["last_word"] + 1, 1)]


class _Check:
    def __init__(self, program: Program, graph: Graph, architecture: Architecture) -> None:
        self.program, self.architecture, self.shapes = program, architecture, graph.shapes
        self.tensors = sorted((offset // WORD_BYTES, name) for name, offset in program.tensor_offsets.items())

        readers = (Unit.LOAD, Unit.WEIGHTS)
        self.ddr = Space(program.memory_bytes // WORD_BYTES, readers, False, self._name_in_ddr)
        self.ddr.marks[_words(program.weights_offset, len(program.weights))] = GIVEN
        for name in graph.inputs:
            self.ddr.marks[_words(program.tensor_offsets[name], tensor_bytes(self.shapes[name]))] = GIVEN
        for span in writable_bytes(program, graph):
            self.ddr.marks[_words(span.start, len(span))] = EMPTY

        readers_on_chip = (Unit.ARRAY, Unit.VECTOR, Unit.STORE)
        self.scratchpad = Space(
            architecture.scratchpad_words, readers_on_chip, True, "scratchpad word {}".format
        )
        self.scratchpad.marks[:] = EMPTY
        self.origins = np.full(architecture.scratchpad_words, NOWHERE)
        """For each word of the scratchpad, the word of DDR that LOAD last copied there."""
        self.tables = {}
        for unit in TABLE_ADDRESSES:
            self.tables[unit] = Space(
                TABLE_ENTRIES, [unit], True, f"entry {{}} of {unit.name}'s table".format
            )
            self.tables[unit].marks[:] = EMPTY

    def run(self) -> None:
        for step, *drain in Order(
            self.program.instructions, self.program.memory_bytes, self._streamed
        ).steps():
            try:
                if drain:
                    array_footprints.require_agreement(step.fields, drain[0].fields, self.architecture)
                    self._access(step)
                    step = drain[0]
                self._access(step)
            except CheckFailed as error:
                raise CheckFailed(f"in {step.unit.name} {step.number}, {error}") from None
        if (empty := self.ddr.marks == EMPTY).any():
            raise CheckFailed(f"nothing writes {self._name_in_ddr(int(empty.argmax()))}")

    def _streamed(self, unit: Unit, fields: Fields) -> int:
        if unit == Unit.ARRAY:
            return array_footprints.weight_words(fields, self.architecture)
        return math.prod(count for count, _ in _memory_loops(fields["memory"]))

    def _access(self, step: Step) -> None:
        fields, geometry = step.fields, Geometry.of(self.architecture)
        if step.unit in self.tables and fields["activation"]["table"]:
            self.tables[step.unit].read(step, np.arange(TABLE_ENTRIES))
        match step.unit:
            case Unit.WEIGHTS:
                self.ddr.read(step, offsets(fields["memory"]["offset"], _memory_loops(fields["memory"])))
            case Unit.ARRAY:
                self.scratchpad.read(step, array_footprints.array_reads(fields))
            case Unit.DRAIN:
                self.scratchpad.write(step, array_footprints.drain_writes(fields, self.architecture))
            case Unit.VECTOR:
                self.scratchpad.read(step, vector_reads(fields, geometry, self._constant))
                self.scratchpad.write(step, vector_writes(fields, geometry))
            case _:
                self._transfer(step)

    def _transfer(self, step: Step) -> None:
        memory, walk = step.fields["memory"], step.fields["scratchpad"]
        in_ddr = offsets(memory["offset"], _memory_loops(memory))
        loops = [(walk[f"last_{loop}"] + 1, walk[f"{loop}_step"]) for loop in ("row", "block", "column")]
        on_chip = wrapped(offsets(walk["address"], loops), walk["ring"])
        if len(in_ddr) != len(on_chip):
            raise CheckFailed(f"it moves {len(in_ddr):,} words in DDR and {len(on_chip):,} on the chip")
        if step.unit == Unit.STORE:
            self.scratchpad.read(step, on_chip)
            self.ddr.write(step, in_ddr)
            return
        self.ddr.read(step, self._without_pad_lanes(in_ddr) if step.fields["transpose"] else in_ddr)
        for unit, start in TABLE_ADDRESSES.items():
            if start <= on_chip.min() and on_chip.max() < start + TABLE_ENTRIES:
                self.tables[unit].write(step, on_chip - start)
                return
        self.scratchpad.write(step, on_chip)
        self.origins[on_chip] = NOWHERE if step.fields["transpose"] else in_ddr

    def _constant(self, address: int) -> int | None:
        if address >= len(self.origins) or self.scratchpad.marks[address] % MARKS != Unit.LOAD:
            return None
        start = self.origins[address] * WORD_BYTES - self.program.weights_offset
        if not 0 <= start < len(self.program.weights):
            return None
        return int.from_bytes(self.program.weights[start : start + WORD_BYTES], "little")

    def _without_pad_lanes(self, words: Array) -> Array:
        """A transposing load takes whole eights. What lies past the end of a row lands in pad lanes."""
        if len(words) % BLOCK:
            raise CheckFailed(f"it transposes {len(words):,} words, which are not whole eights")
        self.ddr.require_inside(words)
        if not (tensor := self._tensor_at(int(words[0]))):
            return words
        eights, width = words.reshape(-1, BLOCK), self.shapes[tensor[1]].width
        kept: Array = eights[(eights[:, :1] - tensor[0]) % width + np.arange(BLOCK) < width]
        return kept

    def _tensor_at(self, word: int) -> tuple[int, str] | None:
        if place := bisect_right(self.tensors, word, key=lambda tensor: tensor[0]):
            start, name = self.tensors[place - 1]
            if (word - start) * WORD_BYTES < tensor_bytes(self.shapes[name]):
                return start, name
        return None

    def _name_in_ddr(self, word: int) -> str:
        if tensor := self._tensor_at(word):
            return f"word {word - tensor[0]} of the tensor {tensor[1]!r}"
        return f"word {word} of the image"
