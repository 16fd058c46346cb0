"""The checker refuses each way of being unsafe. The regression cases show that it accepts safe programs."""

from dataclasses import replace

import pytest

from accelc.compiler.checker import check_program
from accelc.compiler.program import Program
from accelc.errors import CheckFailed
from accelc.golden.graph import Graph, Shape, Slice
from accelc.hw.architecture import WORD_BYTES, Architecture
from accelc.hw.isa.common import TABLE_ADDRESSES, Opcode
from accelc.hw.isa.queues import assemble, read_queue, run, wait
from accelc.hw.registers import Unit
from accelc.regress.cases import numbered_case

LOAD, WEIGHTS, ARRAY, DRAIN, VECTOR, STORE = Unit
ARCHITECTURE = Architecture(array_outputs=8, accumulator_depth=128, scratchpad_banks=4, scratchpad_kib=16)
SHAPE = Shape(8, 1, 16)
GRAPH = Graph({"x": SHAPE}, (Slice(name="y", sources=("x",), shape=SHAPE, start=0),), ("y",))
CONSTANTS, X, Y, END = 256, 1024, 1280, 1536


def transfer(unit, offset, address, words=16, on_chip=None):
    memory = {"offset": offset, "last_word": words - 1}
    scratchpad = {"address": address, "last_column": (on_chip or words) - 1, "column_step": 1}
    return run(unit, {"memory": memory, "scratchpad": scratchpad})


def weights(offset=CONSTANTS, words=20):
    return run(WEIGHTS, {"memory": {"offset": offset, "last_word": words - 1}})


def drain(pixels=16, **more):
    return run(DRAIN, {"address": 100, "last_column": pixels - 1, "last_pixel": pixels - 1, **more})


SWEEP = {"height": 1, "width": 16, "last_column": 15, "last_position": 15, "stride_x": 1}
CONVOLVE = run(ARRAY, {"sweep": SWEEP, "last_pixel": 15})
LOAD_X, STORE_Y = transfer(LOAD, X, 0), transfer(STORE, Y, 100)
LOAD_TABLE = transfer(LOAD, CONSTANTS, TABLE_ADDRESSES[DRAIN], 512)
TABLED = drain(activation={"table": 1})
SAFE = {
    LOAD: [LOAD_X],
    WEIGHTS: [weights()],
    ARRAY: [wait(LOAD, 1), CONVOLVE],
    DRAIN: [drain()],
    STORE: [wait(DRAIN, 1), STORE_Y],
}


def check(changes):
    offsets = {"x": X * WORD_BYTES, "y": Y * WORD_BYTES}
    constants = bytes(512 * WORD_BYTES)
    program = Program(
        assemble(SAFE | changes), constants, CONSTANTS * WORD_BYTES, END * WORD_BYTES, offsets, (), (), 0
    )
    check_program(program, GRAPH, ARCHITECTURE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({ARRAY: [CONVOLVE]}, "ARRAY 1, it reads scratchpad word 0 while LOAD 1 may still write"),
        ({LOAD: [LOAD_X, LOAD_X]}, "ARRAY 1, it reads scratchpad word 0 while LOAD 2 may still write"),
        ({LOAD: [transfer(LOAD, X, 0, 15)]}, "reads scratchpad word 15, which nothing has written"),
        ({LOAD: [LOAD_X, transfer(LOAD, X, 115, 1)]}, "DRAIN 1, it writes scratchpad word 115 while LOAD 2"),
        ({LOAD: [LOAD_X, wait(DRAIN, 1), transfer(LOAD, X, 100)]}, "STORE 1.* word 100 while LOAD 2"),
        ({DRAIN: [drain(address=8)]}, "writes scratchpad word 8 while ARRAY 1 may still read"),
        ({DRAIN: [drain(address=1020)]}, "scratchpad word 1035, which does not exist"),
        ({DRAIN: [TABLED]}, "entry 0 of DRAIN's table, which nothing has written"),
        ({LOAD: [LOAD_X, LOAD_TABLE], DRAIN: [TABLED]}, "DRAIN's table while LOAD 2 may still write"),
        (
            {
                LOAD: [LOAD_TABLE, LOAD_X, wait(ARRAY, 1), LOAD_TABLE],
                ARRAY: [wait(LOAD, 2), CONVOLVE],
                DRAIN: [TABLED],
            },
            "table while DRAIN 1 may still read",
        ),
        (
            {WEIGHTS: [weights(Y, 16), weights(words=4)]},
            "WEIGHTS 1, it reads word 0 of the tensor 'y', which nothing",
        ),
        ({STORE: [*SAFE[STORE], STORE_Y]}, "tensor 'y' while STORE 1 may still write"),
        (
            {STORE: [wait(DRAIN, 1), transfer(STORE, Y + 1, 100)]},
            "word 1296 of the image, which it must leave",
        ),
        ({STORE: [wait(DRAIN, 1), transfer(STORE, X, 100)]}, "tensor 'x', which it must leave"),
        ({STORE: [wait(DRAIN, 1), transfer(STORE, Y, 100, 15)]}, "nothing writes word 15 of the tensor 'y'"),
        ({LOAD: [transfer(LOAD, END - 8, 0)]}, "word 1543 of the image, which does not exist"),
        ({LOAD: [transfer(LOAD, X, 0, on_chip=17)]}, "16 words in DDR and 17 on the chip"),
        ({LOAD: [wait(STORE, 1), LOAD_X]}, "deadlocks: LOAD waits for STORE 1.*STORE waits for DRAIN 1"),
        ({VECTOR: [wait(LOAD, 2)]}, "deadlocks: .*VECTOR waits for LOAD 2"),
        ({DRAIN: [wait(STORE, 1), drain()]}, "deadlocks: .*ARRAY lacks a partner"),
        ({WEIGHTS: [weights(words=19)]}, "deadlocks: .*WEIGHTS has ended"),
        ({WEIGHTS: [weights(words=21)]}, "streams 21 words, and ARRAY takes 20"),
        ({DRAIN: [drain(17)]}, "computes 16, and its DRAIN takes 17"),
        ({VECTOR: [bytes(8)]}, "VECTOR has an illegal instruction"),
        ({LOAD: [run(LOAD, {"memory": {"last_word": 2**22 - 1, "last_run": 4095}})]}, "more than 16,777,216"),
    ],
)
def test_an_unsafe_program_is_refused(changes, message):
    check({})
    with pytest.raises(CheckFailed, match=message):
        check(changes)


def test_an_order_may_follow_through_other_units():
    check({LOAD: [LOAD_X, wait(STORE, 1), LOAD_X, transfer(LOAD, Y, 100)]})


@pytest.mark.parametrize("number", range(0, 12, 2))
@pytest.mark.parametrize("unit", [ARRAY, VECTOR, STORE], ids=lambda unit: unit.name)
def test_a_compiled_program_needs_its_waits(number, unit):
    case = numbered_case(number)
    queues = {own: list(read_queue(case.program.instructions, own))[:-1] for own in Unit}
    encoded = {
        own: [
            run(own, fields)
            if opcode == Opcode.RUN
            else wait(fields["unit"], fields["retired"] * (own != unit))
            for opcode, fields, _ in queue
        ]
        for own, queue in queues.items()
    }
    stripped = replace(case.program, instructions=assemble(encoded))
    if not queues[unit]:
        assert stripped == case.program
        return
    with pytest.raises(CheckFailed, match="may still|nothing has written"):
        check_program(stripped, case.graph, case.board.architecture)
