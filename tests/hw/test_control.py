import random

import pytest
from chassis_bench import (
    ARCHITECTURE,
    BASE,
    DATA,
    ENGINES,
    IMAGE_WORDS,
    Bench,
    case,
    contiguous,
    run_on_chassis,
)
from cocotb.triggers import ClockCycles

from accelc.hw.architecture import WORD_BYTES
from accelc.hw.isa.common import CHUNK_BYTES, OPCODE_BITS, QUEUE_SLOTS, WAIT, Opcode
from accelc.hw.isa.encoding import decode
from accelc.hw.isa.queues import LAYOUTS, run, wait
from accelc.hw.registers import Fault, Register, Unit

RESULTS = 4 * DATA
RELEASE_CYCLES = 3


def traffic(words):
    """Keeps every AXI channel busy."""
    return {
        Unit.LOAD: [run(Unit.LOAD, contiguous(DATA, words))],
        Unit.WEIGHTS: [run(Unit.WEIGHTS, {"memory": contiguous(2 * DATA, words)["memory"]})],
        Unit.STORE: [run(Unit.STORE, contiguous(RESULTS, words))],
    }


async def check_healthy(bench):
    bench.image.broken = set()
    load, store = run(Unit.LOAD, contiguous(DATA + 3, 30)), run(Unit.STORE, contiguous(RESULTS + 5, 30))
    await bench.run({Unit.LOAD: [load], Unit.STORE: [wait(Unit.LOAD, 1), store]})
    bench.check_memory({RESULTS + 5 + word: bench.image.word(DATA + 3 + word) for word in range(30)})
    assert not bench.weights


async def check_fault(bench, queues, fault, unit):
    await bench.launch(queues)
    status = await bench.finish()
    assert (status["fault"], status["faulty_unit"], status["busy"]) == (fault, unit, 0)
    assert status["unfinished"] >> unit & 1
    await check_healthy(bench)


@case
async def registers(dut):
    bench = await Bench.start(dut)
    host = bench.host
    for channel in (host.write_if.w_channel, host.write_if.b_channel, host.read_if.r_channel):
        channel.set_pause_generator(iter(lambda: random.random() < 0.5, None))
    assert await host.read_dword(Register.ID) == ARCHITECTURE.identifier
    assert await host.read_dword(Register.STATUS) == 0
    await host.write_dword(Register.BASE, 0x1234_5FFF)
    await host.write_byte(Register.BASE + 2, 0xAB)
    await host.write_dword(Register.ID, 0)
    await host.write_dword(0x3C, 0xFFFF_FFFF)
    assert await host.read_dwords(Register.ID, 5) == [ARCHITECTURE.identifier, 0, 0, 1, 0x12AB_5000]
    assert await host.read_dword(0x3C) == 0
    await host.write_dword(Register.SIZE, 0x8765_432F)
    await host.write_byte(Register.CYCLE_LIMIT + 1, 0x12)
    assert await host.read_dwords(Register.SIZE, 2) == [0x8765_4320, 0xFFFF_12FF]


@case
async def the_interrupt_follows_done_and_its_enable(dut):
    bench = await Bench.start(dut)
    await bench.run({})
    for enabled in (0, 1):
        await bench.host.write_dword(Register.INTERRUPT_ENABLE, enabled)
        assert (await bench.status())["done"] and dut.irq.value == enabled
    await bench.command("acknowledge")
    assert not (await bench.status())["done"] and not dut.irq.value


@case
async def engines_get_their_instructions_whole_and_in_order(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.2)
    bench.durations = {Unit.ARRAY: 1, Unit.DRAIN: 7, Unit.VECTOR: 30}
    sent = {unit: [random.getrandbits(LAYOUTS[unit].size) for _ in range(30)] for unit in ENGINES}
    queues = {unit: [] for unit in ENGINES}
    for unit, instructions in sent.items():
        for bits in instructions:
            queues[unit] += [wait(unit, 0)] * random.randrange(3) + [run(unit, decode(LAYOUTS[unit], bits))]
    await bench.run(queues | traffic(300))
    assert bench.instructions == sent


@case
async def a_wait_holds_until_its_count_and_no_longer(dut):
    bench = await Bench.start(dut)
    bench.durations = {Unit.ARRAY: 90, Unit.DRAIN: 5, Unit.VECTOR: 5}
    await bench.run(
        {
            Unit.ARRAY: [run(Unit.ARRAY, {})] * 6,
            Unit.DRAIN: [part for n in (2, 5) for part in (wait(Unit.ARRAY, n), run(Unit.DRAIN, {}))],
            Unit.VECTOR: [wait(Unit.DRAIN, 1), wait(Unit.ARRAY, 6), run(Unit.VECTOR, {})],
        }
    )
    released = [bench.retires[Unit.ARRAY][n - 1] + RELEASE_CYCLES for n in (2, 5, 6)]
    assert bench.issues[Unit.DRAIN] + bench.issues[Unit.VECTOR] == released


@case
async def counters_count_one_frame(dut):
    bench = await Bench.start(dut)
    bench.durations[Unit.ARRAY] = 200
    dut.saturations.value = 3
    for _ in range(2):
        start = bench.cycle
        await bench.run({Unit.ARRAY: [run(Unit.ARRAY, {})] * 2, Unit.VECTOR: [wait(Unit.ARRAY, 2)]})
        cycles, saturations = await bench.host.read_dwords(Register.CYCLES, 2)
        busy, stalled = [
            await bench.host.read_dwords(first, len(Unit)) for first in (Register.BUSY, Register.STALLED)
        ]
        assert 400 < cycles < bench.cycle - start and saturations == 3 * cycles
        assert busy == [400 * (unit == Unit.ARRAY) for unit in Unit]
        assert 300 < stalled[Unit.VECTOR] < cycles and stalled[Unit.LOAD] == 0


@case
async def start_base_and_size_are_ignored_while_busy(dut):
    bench = await Bench.start(dut)
    bench.durations[Unit.ARRAY] = 40
    await bench.launch({Unit.ARRAY: [run(Unit.ARRAY, {})] * 20})
    await ClockCycles(dut.clk, 300)
    await bench.host.write_dword(Register.BASE, 0)
    await bench.host.write_dword(Register.SIZE, 0)
    await bench.command("start")
    status = await bench.status()
    assert (status["busy"], status["done"], status["unfinished"]) == (1, 0, 1 << Unit.ARRAY)
    assert (await bench.finish())["fault"] == Fault.NONE
    assert len(bench.instructions[Unit.ARRAY]) == 20
    assert await bench.host.read_dword(Register.CYCLES) > 800


@case
async def frames_run_back_to_back_from_any_base(dut):
    bench = await Bench.start(dut)
    for bench.image.base in (0, BASE, 0xFFF0_0000):
        await check_healthy(bench)


@case
async def illegal_instructions_stop_the_core(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.2)
    missing_units = [(unit << WAIT["unit"].offset << OPCODE_BITS) | Opcode.WAIT for unit in (6, 7)]
    for unit, word in zip(Unit, (0, 4, 9, 15, *missing_units), strict=True):
        queues = traffic(1500) | {unit: [wait(unit, 0)] * 20 + [word.to_bytes(8, "little")]}
        await check_fault(bench, queues, Fault.ILLEGAL_INSTRUCTION, unit)


@case
async def axi_errors_stop_the_core(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.2)
    third_chunk = (2 * QUEUE_SLOTS + Unit.DRAIN) * CHUNK_BYTES // WORD_BYTES
    for word, fault, unit in (
        (DATA + 100, Fault.READ_SLVERR, Unit.LOAD),
        (2 * DATA + 108, Fault.READ_SLVERR, Unit.WEIGHTS),
        (RESULTS + 100, Fault.WRITE_SLVERR, Unit.STORE),
        (third_chunk, Fault.FETCH_ERROR, Unit.DRAIN),
    ):
        bench.image.broken = {word}
        await check_fault(bench, traffic(1500) | {Unit.DRAIN: [wait(Unit.LOAD, 0)] * 64}, fault, unit)


@case
async def no_burst_leaves_the_image(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.2)
    words = IMAGE_WORDS - 3
    beyond = bench.image.contents[words * WORD_BYTES :]
    await bench.host.write_dword(Register.SIZE, words * WORD_BYTES)
    for unit in (Unit.LOAD, Unit.WEIGHTS, Unit.STORE):
        for offset in (words - 40, words - 39, 2**28 - 8):
            fields = contiguous(offset, 40)
            instruction = run(unit, {"memory": fields["memory"]} if unit == Unit.WEIGHTS else fields)
            if offset == words - 40:
                await bench.run({unit: [instruction]})
            else:
                await check_fault(bench, traffic(300) | {unit: [instruction]}, Fault.OUT_OF_BOUNDS, unit)
    assert bench.image.contents.endswith(beyond)

    await bench.host.write_dword(Register.SIZE, (3 * QUEUE_SLOTS + Unit.DRAIN) * CHUNK_BYTES)
    await bench.launch({Unit.DRAIN: [wait(Unit.LOAD, 0)] * 64})
    status = await bench.finish()
    assert (status["fault"], status["faulty_unit"]) == (Fault.OUT_OF_BOUNDS, Unit.DRAIN)


@case
async def the_watchdog_ends_a_deadlock_and_a_store_that_lacks_words(dut):
    bench = await Bench.start(dut)
    bench.pause_memory(0.2)
    await bench.host.write_dword(Register.CYCLE_LIMIT, 600)
    circle = {Unit.DRAIN: [wait(Unit.VECTOR, 1)], Unit.VECTOR: [wait(Unit.DRAIN, 1)]}
    await check_fault(bench, circle, Fault.TIMEOUT, Unit.DRAIN)
    starved = contiguous(RESULTS, 40) | {"scratchpad": contiguous(RESULTS, 3)["scratchpad"]}
    await bench.launch({Unit.STORE: [run(Unit.STORE, starved)]})
    assert (await bench.finish())["fault"] == Fault.TIMEOUT
    assert 600 < await bench.host.read_dword(Register.CYCLES) < 900
    bench.check_memory({word: bench.image.word(word) for word in range(RESULTS, RESULTS + 3)})
    await check_healthy(bench)


@pytest.mark.parametrize("ports", [4, 1])
def test_control(tmp_path, ports):
    run_on_chassis(__name__, tmp_path, ports)
