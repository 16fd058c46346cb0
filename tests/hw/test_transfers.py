import random

import cocotb
import numpy as np
from chassis_bench import (
    ARCHITECTURE,
    DATA,
    READ_PORTS,
    Bench,
    case,
    contiguous,
    memory_offsets,
    run_on_chassis,
    scratchpad_addresses,
)
from cocotb.triggers import ClockCycles, RisingEdge

from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.isa.common import ADDRESS_BITS, TABLE_ADDRESSES, TABLE_ENTRIES, TABLE_ENTRY
from accelc.hw.isa.queues import run, wait
from accelc.hw.registers import Register, Unit
from accelc.hw.rtl.transfers import WEIGHT_RING_WORDS

PAGE_WORDS = 256
RESULTS = 4 * DATA


def transposed(words):
    values = np.frombuffer(b"".join(word.to_bytes(WORD_BYTES, "little") for word in words), "<i2")
    rows = values.reshape(-1, BLOCK, BLOCK).swapaxes(1, 2).reshape(-1, BLOCK)
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


async def copy(bench, loads, stores):
    """Runs the loads, then the stores, and checks the whole image."""
    scratchpad, written = {}, {}
    for load in loads:
        words = map(bench.image.word, memory_offsets(load["memory"]))
        words = transposed(words) if load.get("transpose") else words
        scratchpad.update(zip(scratchpad_addresses(load["scratchpad"]), words, strict=True))
    for store in stores:
        words = [scratchpad[address] for address in scratchpad_addresses(store["scratchpad"])]
        written.update(zip(memory_offsets(store["memory"]), words, strict=True))
    await bench.run(
        {
            Unit.LOAD: [run(Unit.LOAD, load) for load in loads],
            Unit.STORE: [wait(Unit.LOAD, len(loads)), *(run(Unit.STORE, store) for store in stores)],
        }
    )
    bench.check_memory(written)
    assert (len(bench.retires[Unit.LOAD]), len(bench.retires[Unit.STORE])) == (len(loads), len(stores))


def random_memory_walk(sizes, start):
    words, runs, rows = random.sample(sizes, 3)
    run_step = words + random.randrange(4)
    walk = {"offset": start + random.randrange(8), "last_word": words - 1, "last_run": runs - 1}
    return walk | {
        "run_step": run_step,
        "last_row": rows - 1,
        "row_step": runs * run_step + random.randrange(4),
    }


def random_scratchpad_walk(sizes, start):
    columns, blocks, rows = random.sample(sizes, 3)
    column_step = random.randint(1, 3)
    block_step = columns * column_step + random.randrange(2)
    row_step = blocks * block_step
    size = rows * row_step
    return {
        "address": start + random.randrange(rows) * row_step,
        "ring": {"limit": start + size, "size": size},
        **{"last_column": columns - 1, "last_block": blocks - 1, "last_row": rows - 1},
        **{"column_step": column_step, "block_step": block_step, "row_step": row_step},
    }


async def disturb_scratchpad(bench):
    """Competes for the banks from ports of higher priority, writing only past the end."""
    while True:
        for port in (*READ_PORTS[1:3], "vector_write"):
            bench.pin(f"{port}_valid").value = random.random() < 0.8
            bench.pin(f"{port}_address").value = ARCHITECTURE.scratchpad_words + random.randrange(8)
        await ClockCycles(bench.dut.clk, random.choice((1, 1, 2, 9)))


@case
async def every_length_at_every_alignment(dut):
    bench = await Bench.start(dut)
    for skipped in range(8):
        lengths = [*range(1, 11), 16, 17]
        loads = [contiguous(DATA + 32 * n + skipped, words, 20 * n) for n, words in enumerate(lengths)]
        stores = [
            contiguous(RESULTS + 32 * n + 7 - skipped, words, 20 * n) for n, words in enumerate(lengths)
        ]
        await copy(bench, loads, stores)


@case
async def runs_across_pages(dut):
    bench = await Bench.start(dut)
    edges = list(enumerate((1, 3, 8, 19, 20), start=1))
    loads = [contiguous(DATA + n * PAGE_WORDS - before, 20, 20 * n) for n, before in edges]
    stores = [contiguous(RESULTS + n * PAGE_WORDS - before, 20, 20 * n) for n, before in edges]
    await copy(bench, loads, stores)


@case
async def strided_walks_and_rings_under_back_pressure(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.3)
    cocotb.start_soon(disturb_scratchpad(bench))
    loads, stores = [], []
    for n in range(16):
        sizes = [random.choice((1, 2, 5, 13)), random.randint(1, 4), random.randint(1, 3)]
        places = random_scratchpad_walk(sizes, 750 * n)
        loads.append({"memory": random_memory_walk(sizes, DATA + 350 * n), "scratchpad": places})
        stores.append({"memory": random_memory_walk(sizes, RESULTS + 350 * n), "scratchpad": places})
    await copy(bench, loads, stores)


@case
async def transposing_and_plain_loads_mix_under_back_pressure(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.2)
    cocotb.start_soon(disturb_scratchpad(bench))
    loads, stores = [], []
    for n in range(24):
        transpose = random.random() < 0.6
        sizes = [BLOCK if transpose else random.choice((1, 5)), random.randint(1, 3), random.randint(1, 2)]
        places = random_scratchpad_walk(sizes, 400 * n)
        memory = random_memory_walk(sizes, DATA + 200 * n)
        loads.append({"memory": memory, "transpose": transpose, "scratchpad": places})
        stores.append({"memory": random_memory_walk(sizes, RESULTS + 200 * n), "scratchpad": places})
    await copy(bench, loads, stores)


@case
async def many_single_words_with_a_slow_memory(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.6)
    loads = [contiguous(DATA + 3 * n, 1, n) for n in range(70)]
    await copy(bench, loads, [contiguous(RESULTS + 2 * n, 1, n) for n in range(70)])


@case
async def repeats_and_addresses_that_wrap(dut):
    bench = await Bench.start(dut)
    repeated = {"offset": DATA, "last_word": 4, "last_run": 1, "run_step": 0}
    backwards = {"address": 20, "last_column": 1, "column_step": 1, "last_block": 4}
    backwards["block_step"] = (1 << ADDRESS_BITS) - 2
    await copy(bench, [{"memory": repeated, "scratchpad": backwards}], [contiguous(RESULTS, 10, 12)])


@case
async def a_load_retires_only_when_its_words_can_be_read(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.3)
    queues = {Unit.LOAD: [], Unit.STORE: []}
    for n in range(12):
        # Each load reads what the store before it wrote, into the same words of the scratchpad.
        source = RESULTS + 16 * (n - 1) + 1 if n else DATA
        queues[Unit.LOAD] += [wait(Unit.STORE, n), run(Unit.LOAD, contiguous(source, 14 - n))]
        queues[Unit.STORE] += [wait(Unit.LOAD, n + 1), run(Unit.STORE, contiguous(RESULTS + 16 * n, 14 - n))]
    await bench.run(queues)
    bench.check_memory(
        {
            RESULTS + 16 * n + word: bench.image.word(DATA + n + word)
            for n in range(12)
            for word in range(14 - n)
        }
    )


@case
async def tables_are_loaded_and_the_scratchpad_is_left_alone(dut):
    bench = await Bench.start(dut)
    sources = {unit: DATA + 600 * n + 5 for n, unit in enumerate(TABLE_ADDRESSES)}
    tables = [contiguous(sources[unit], TABLE_ENTRIES, address) for unit, address in TABLE_ADDRESSES.items()]
    await copy(bench, [contiguous(DATA, 16), *tables], [contiguous(RESULTS, 16)])
    for unit, source in sources.items():
        entries = [
            bench.image.word(source + index) % (1 << TABLE_ENTRY.size) for index in range(TABLE_ENTRIES)
        ]
        assert bench.tables[unit] == dict(enumerate(entries))


@case
async def weights_come_in_order(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.2)
    bench.weight_share = 0.7
    sizes = [[random.choice((1, 1, 13, 40)), random.randint(1, 3), random.randint(1, 2)] for _ in range(30)]
    walks = [random_memory_walk(size, DATA + 100 * n) for n, size in enumerate(sizes)]
    expected = [bench.image.word(offset) for walk in walks for offset in memory_offsets(walk)]
    bench.durations[Unit.ARRAY] = 2 * WEIGHT_RING_WORDS
    weights = [run(Unit.WEIGHTS, {"memory": walk}) for walk in walks]
    await bench.run(
        {Unit.WEIGHTS: weights, Unit.ARRAY: [wait(Unit.WEIGHTS, len(walks)), run(Unit.ARRAY, {})]}
    )
    assert bench.weights == expected
    assert await bench.host.read_dword(Register.BUSY + 4 * Unit.WEIGHTS) == len(expected)


@case
async def a_full_weight_ring_blocks_nothing_else_and_empties_at_a_word_a_cycle(dut):
    bench = await Bench.start(dut)
    bench.weight_share = 0
    bench.durations[Unit.ARRAY] = 20
    words = WEIGHT_RING_WORDS + 300
    await bench.launch(
        {
            Unit.WEIGHTS: [run(Unit.WEIGHTS, {"memory": contiguous(DATA + 3, words)["memory"]})],
            Unit.LOAD: [run(Unit.LOAD, contiguous(DATA, 700))],
        }
    )
    while not bench.retires[Unit.LOAD]:
        await RisingEdge(dut.clk)
    assert not bench.retires[Unit.WEIGHTS]
    bench.weight_share = 1
    await ClockCycles(dut.clk, 290)
    assert len(bench.weights) >= 288
    await bench.finish()
    assert bench.weights == [bench.image.word(DATA + 3 + word) for word in range(len(bench.weights))]


def test_transfers(tmp_path):
    run_on_chassis(__name__, tmp_path)
