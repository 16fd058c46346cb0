import cocotb
import numpy as np
from cocotb.triggers import FallingEdge

from accelc.compiler.schedule.stage_parameters import activation_fields, channel_words, table_bytes
from accelc.golden import graph
from accelc.golden.output_stage import SEGMENTS, WIDE_MAX, WIDE_MIN, finish
from accelc.golden.widths import ACCUMULATOR_BITS, TABLE_BASE_BITS, TABLE_DELTA_BITS, WORD_BITS
from accelc.hw.isa.common import ACTIVATION, CHANNEL
from accelc.hw.isa.encoding import encode
from accelc.hw.rtl.output_stage import OutputStage
from accelc.sim.bench import run_bench, start_and_reset

LANES = 4
CYCLES = 8000


def joined(values, bits):
    return sum((int(value) % (1 << bits)) << (bits * index) for index, value in enumerate(values))


def any_size(rng, bits, count):
    """Signed values of every magnitude, half of them next to a power of two."""
    size = 1 << rng.integers(0, bits, count)
    near_powers = size * rng.choice([-1, 1], count) + rng.integers(-2, 3, count)
    values = np.where(rng.random(count) < 0.5, rng.integers(-size, size), near_powers)
    return values.clip(-(1 << bits - 1), (1 << bits - 1) - 1)


def random_case(rng, table):
    pre_shift, post_shift = rng.integers(0, 32, LANES), rng.integers(0, 16, LANES)
    low, high = sorted(any_size(rng, 24, 2)) if rng.random() < 0.5 else (WIDE_MIN, WIDE_MAX)
    # Half steps around the limits of a word meet both rounding ties and the edge of saturation.
    edges = (rng.choice([-(1 << 16), 0, 1 << 16], LANES) + rng.integers(-3, 3, LANES)) << post_shift >> 1
    wide = edges + rng.integers(-1, 2, LANES) if rng.random() < 0.3 else any_size(rng, 26, LANES)
    sums = (wide << pre_shift) + rng.integers(0, 1 << pre_shift)
    sums = sums.clip(-(1 << 41), (1 << 41) - 1) if rng.random() < 0.8 else any_size(rng, 42, LANES)
    table, companded = table if rng.random() < 0.7 else None, rng.random() < 0.5
    return sums, graph.OutputStage(pre_shift, post_shift, low, high, table, companded)


@cocotb.test()
async def equals_golden(dut):
    rng = np.random.default_rng(1)
    table = np.stack([any_size(rng, bits, SEGMENTS) for bits in (TABLE_BASE_BITS, TABLE_DELTA_BITS)], axis=1)
    dut.valid.value = 0
    await start_and_reset(dut)
    for index, entry in enumerate(np.frombuffer(table_bytes(table), "<u8")[::2]):
        await FallingEdge(dut.clk)
        dut.table__valid.value, dut.table__index.value, dut.table__entry.value = 1, index, int(entry)
    expected = []
    for cycle in range(CYCLES):
        await FallingEdge(dut.clk)
        sums, stage = random_case(rng, table)
        bias, valid = any_size(rng, ACCUMULATOR_BITS, LANES), int(rng.random() < 0.9)
        dut.table__valid.value, dut.valid.value, dut.tag.value = 0, valid, cycle
        dut.accumulators.value = joined(sums - bias, ACCUMULATOR_BITS)
        dut.channels.value = joined(channel_words(bias, stage.pre_shift, stage.post_shift), CHANNEL.size)
        dut.activation.value = encode(ACTIVATION, activation_fields(stage))
        words, saturations = finish(sums - bias, bias, stage)
        expected.append((valid, cycle, joined(words, WORD_BITS), valid * saturations))
        if cycle >= OutputStage.LATENCY:
            seen = tuple(int(port.value) for port in (dut.done, dut.done_tag, dut.words, dut.saturations))
            assert seen == expected[cycle - OutputStage.LATENCY]


def test_output_stage_equals_golden():
    run_bench(OutputStage(LANES, 16), __name__)
