"""The default core against the memory model that latency figures come from."""

import random
import re

import pytest
from chassis_bench import contiguous

from accelc.boards.board import load_board
from accelc.errors import CheckFailed
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.isa.queues import assemble, run, wait
from accelc.hw.registers import Unit
from accelc.hw.rtl.transfers import WEIGHT_RING_WORDS
from accelc.hw.verilog import generate_verilog
from accelc.sim.frame import Stress, simulate

BOARD = load_board("ax7z020")
SOURCE, TARGET, IMAGE_WORDS = 1 << 13, 1 << 16, 1 << 17
CONTENTS = random.Random(1).randbytes(IMAGE_WORDS * WORD_BYTES)
LATENCY = 64
"""Cycles of an instruction beyond one for each word."""


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    verilog = tmp_path_factory.mktemp("core") / "core.v"
    verilog.write_text(generate_verilog(BOARD.architecture), encoding="utf-8")

    def run_frame(queues, **options):
        program = assemble(queues)
        return simulate(verilog, program + CONTENTS[len(program) :], BOARD, cycle_limit=10**6, **options)

    return run_frame


def words(memory, offset, count):
    return memory[offset * WORD_BYTES : (offset + count) * WORD_BYTES]


def transfer(unit, offset, length, runs=1):
    fields = contiguous(offset, length * runs)
    fields["memory"] |= {"last_word": length - 1, "last_run": runs - 1, "run_step": 2 * length}
    return run(unit, {"memory": fields["memory"]} if unit == Unit.WEIGHTS else fields)


def cycles_of(frame, unit, instructions):
    """From the first issue to the last retirement, once the first chunks of every queue are fetched."""
    trace = frame({unit: [wait(unit, 0)] * 100 + instructions}, trace=True).trace
    return trace.retire[unit].cycles[-1] - trace.issue[unit].cycles[0]


@pytest.mark.parametrize("unit", [Unit.LOAD, Unit.STORE], ids=lambda unit: unit.name)
@pytest.mark.parametrize(
    ("instructions", "runs", "length", "rate"), [(2, 1, 4000, 1), (2, 300, 13, 0.97), (100, 4, 13, 0.94)]
)
def test_transfers_move_about_a_word_a_cycle(frame, unit, instructions, runs, length, rate):
    queue = [transfer(unit, SOURCE + 2 * n * runs * length, length, runs) for n in range(instructions)]
    assert cycles_of(frame, unit, queue) <= instructions * runs * length / rate + LATENCY


def test_transposing_only_delays_loads_by_one_tile(frame):
    loads = [contiguous(SOURCE + 800 * n, 800) for n in range(5)]
    plain, transposing = (
        cycles_of(frame, Unit.LOAD, [run(Unit.LOAD, load | {"transpose": transpose}) for load in loads])
        for transpose in (0, 1)
    )
    assert transposing == plain + BLOCK


def test_weights_arrive_at_a_word_a_cycle(frame):
    queue = [transfer(Unit.WEIGHTS, SOURCE + 51 * n, 51) for n in range(WEIGHT_RING_WORDS // 51)]
    assert cycles_of(frame, Unit.WEIGHTS, queue) <= 51 * len(queue) + LATENCY


def copy_in_pieces(seed, pieces):
    """Loads and stores overlap through eight buffers. Returns the queues and the words copied."""
    lengths = random.Random(seed).choices((1, 2, 7, 8, 9, 13, 26, 200), k=pieces)
    queues, done = {Unit.LOAD: [], Unit.STORE: [], Unit.WEIGHTS: [transfer(Unit.WEIGHTS, SOURCE, 500)]}, 0
    for n, length in enumerate(lengths):
        address = n % 8 * 3000
        load, store = (contiguous(start + done, length, address) for start in (SOURCE, TARGET + 3))
        queues[Unit.LOAD] += [wait(Unit.STORE, max(n - 7, 0)), run(Unit.LOAD, load)]
        queues[Unit.STORE] += [wait(Unit.LOAD, n + 1), run(Unit.STORE, store)]
        done += length
    return queues, done


@pytest.mark.parametrize(("stall_share", "extra_latency"), [(0, 0), (0.1, 20), (0.6, 0), (0, 300)])
def test_a_copy_survives_a_harsher_memory(frame, stall_share, extra_latency):
    queues, copied = copy_in_pieces(1, 250)
    memory = frame(queues, stress=Stress(2, stall_share, extra_latency, frames=2)).memory
    assert words(memory, TARGET + 3, copied) == words(CONTENTS, SOURCE, copied)
    for guard in (TARGET + 2, TARGET + 3 + copied):
        assert words(memory, guard, 1) == words(CONTENTS, guard, 1)


@pytest.mark.parametrize("response", ["SLVERR", "DECERR"])
@pytest.mark.parametrize(
    ("word", "fault"),
    [(SOURCE + 900, "READ_{} in unit LOAD"), (TARGET + 900, "WRITE_{} in unit STORE"), (256, "FETCH_ERROR")],
)
def test_an_axi_error_is_named(frame, response, word, fault):
    broken = range(word * WORD_BYTES, (word + 1) * WORD_BYTES)
    with pytest.raises(CheckFailed, match=fault.format(response)):
        frame(copy_in_pieces(3, 100)[0], stress=Stress(4, 0.2, 50, broken, response))


def test_the_verilog_names_no_path():
    assert not re.search(r"\.py\b|/\w+/", generate_verilog(BOARD.architecture))


def test_no_name_in_the_verilog_looks_like_a_bit_of_another():
    assert not re.search(r"\\\S*\[", generate_verilog(BOARD.architecture))
