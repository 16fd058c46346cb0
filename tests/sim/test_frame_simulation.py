"""The harness and its memory model, driven by the stand-in core in traffic_core.v."""

from pathlib import Path

import numpy as np
import pytest

from accelc.boards.board import load_board
from accelc.errors import CheckFailed, InputError
from accelc.hw.registers import Register, Unit
from accelc.sim import core_ports
from accelc.sim.frame import Stress, simulate

BOARD = load_board("ax7z020")
IMAGE_BYTES = 1 << 20
PAGE = 4096
HANG, DROP_VALID, EARLY_LAST, EARLY_DONE, READS_WAIT = (1 << bit for bit in range(5))
READS_LATE, WRITES_LATE = 8, 16


def port_instance(port):
    axi = f"m{port}_axi_"
    direct = ["awaddr", "awlen", "awvalid", "wvalid", "wlast", "wdata"]
    direct += ["arready", "awready", "wready", "rlast", "bvalid", "rdata"]
    fetching = "state == ASK" if port == 0 else "1'b0"
    return f"""
    traffic_port #({port}) port{port}(
        .clk(clk), .clear(state == ASK), .reading(reading), .writing(writing), .base(base), .header(header),
        .read_job(jobs[{1 + 2 * port}]), .write_job(jobs[{2 + 2 * port}]), .rvalid(run && {axi}rvalid),
        .araddr(araddrs[{port}]), .arlen(arlens[{port}]), .arvalid(arvalids[{port}]), .sum(sums[{port}]),
        .reads_done(reads_done[{port}]), .writes_sent(writes_sent[{port}]), .writes_done(writes_done[{port}]),
        {", ".join(f".{name}({axi}{name})" for name in direct)});
    assign {axi}arvalid = {fetching} || arvalids[{port}];
    assign {axi}araddr = {fetching} ? base : araddrs[{port}];
    assign {axi}arlen = {fetching} ? TABLE_BEATS - 1 : arlens[{port}];
    assign {{{axi}arid, {axi}awid, {axi}arcache, {axi}awcache, {axi}arprot, {axi}awprot}} = 0;
    assign {{{axi}arsize, {axi}awsize, {axi}arburst, {axi}awburst}} = {{3'd3, 3'd3, 2'd1, 2'd1}};
    assign {{{axi}wstrb, {axi}rready, {axi}bready}} = {{8'h0f, 2'b11}};
    """


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    groups = [("input", "", {"clk": 1, "rst": 1}), ("output", "", core_ports.PLAIN_OUTPUTS)]
    groups += [("input", "s_axi_", core_ports.HOST_INPUTS), ("output", "s_axi_", core_ports.HOST_OUTPUTS)]
    for port in range(4):
        groups.append(("input", f"m{port}_axi_", core_ports.MASTER_INPUTS))
        groups.append(("output", f"m{port}_axi_", core_ports.MASTER_OUTPUTS))
    ports = [
        f"{direction} {f'[{bits - 1}:0] ' if bits > 1 else ''}{prefix}{name}"
        for direction, prefix, signals in groups
        for name, bits in signals.items()
    ]
    template = Path(__file__).with_name("traffic_core.v").read_text()
    text = template.replace("PORT_DECLARATIONS", ", ".join(ports))
    path = tmp_path_factory.mktemp("a folder") / "core.v"
    path.write_text(text.replace("PORT_INSTANCES", "".join(map(port_instance, range(4)))))
    return path


def job(offset, count=1, beats=16, stride=None):
    return offset | count << 24 | (8 * beats if stride is None else stride) << 40 | beats - 1 << 56


def image(reads=(), writes=(), header=0):
    words = np.random.default_rng(0).integers(0, 2**64, IMAGE_BYTES // 8, np.uint64)
    words[:9] = 0
    words[0] = header
    words[1 : 1 + 2 * len(reads) : 2] = np.array(reads, np.uint64)
    words[2 : 2 + 2 * len(writes) : 2] = np.array(writes, np.uint64)
    return words.tobytes()


def run(core, reads=(), writes=(), header=0, cycle_limit=1_000_000, **options):
    return simulate(core, image(reads, writes, header), BOARD, cycle_limit=cycle_limit, **options)


def low_words(memory, offset, size):
    return np.frombuffer(memory, np.uint32)[offset // 4 : (offset + size) // 4 : 2]


def checksum(memory, offset, size):
    return int(low_words(memory, offset, size).sum(dtype=np.uint32))


def running_cycles(result):
    return result.busy[Unit.LOAD]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stress": Stress(seed=3, stall_share=0.4, extra_latency=50, frames=2, erratic=True)},
        {"stress": Stress(seed=3, stall_share=0.2, erratic=True), "backend": "cocotb"},
    ],
    ids=["plain", "harsh", "cocotb"],
)
def test_data_moves_and_nothing_else_changes(core, options):
    reads = [job(PAGE * (1 + port), 32) for port in range(4)]
    writes = [job(PAGE * (8 + 2 * port), 64, beats=8) for port in range(4)]
    before = image(reads, writes)
    result = run(core, reads, writes, **options)
    expected = bytearray(before)
    for port in range(4):
        start = PAGE * (8 + 2 * port)
        low_words(expected, start, PAGE)[:] = np.arange(start, start + PAGE, 8) + port
    assert result.memory == expected
    assert result.saturations == checksum(before, PAGE, 4 * PAGE)
    assert result.read_bytes == 72 + 4 * PAGE
    assert result.stalled[Unit.VECTOR] == Register.STALLED + 4 * Unit.VECTOR


def test_first_beat_and_response_take_30_cycles(core):
    trace = run(core, [job(PAGE, beats=1)], [job(2 * PAGE, beats=4)], trace=True).trace
    assert trace.retire[Unit.LOAD].cycles - trace.issue[Unit.LOAD].cycles == [30]
    # The four beats follow the address.
    assert trace.retire[Unit.STORE].cycles - trace.issue[Unit.STORE].cycles == [4 + 30]


@pytest.mark.parametrize("unit", [Unit.LOAD, Unit.STORE])
def test_a_port_holds_eight_bursts(core, unit):
    jobs = {"reads" if unit == Unit.LOAD else "writes": [job(PAGE, 40, beats=1)]}
    trace = run(core, **jobs, trace=True).trace
    issued, retired = trace.issue[unit].cycles, trace.retire[unit].cycles
    in_flight = np.arange(1, 41) - np.searchsorted(retired, issued)
    assert in_flight.max() == 8


def test_one_port_streams_a_beat_each_cycle(core):
    assert running_cycles(run(core, [job(PAGE, 1000)])) == pytest.approx(16 * 1000 + 30, abs=3)


@pytest.mark.parametrize(
    ("offset", "beats", "cost"), [(0, 16, 128 + 16), (8, 16, 160 + 16), (0, 1, 32 + 16), (24, 2, 64 + 16)]
)
def test_reads_and_writes_share_the_budget_by_their_cost(core, offset, beats, cost):
    count = 1000
    reads = [job(PAGE + offset, count, beats, stride=0)] * 4
    writes = [job(PAGE + 1024 + offset, count, beats, stride=0)] * 4
    cycles = running_cycles(run(core, reads, writes))
    assert 0 < cycles - 8 * count * cost / BOARD.ddr_bytes_per_cycle < 50


def test_every_new_page_costs_64_bytes(core):
    reads = [job(PAGE + port * 60 * PAGE, 60, stride=PAGE) for port in range(4)]
    paid = 240 * (128 + 16 + 64) - 256
    assert running_cycles(run(core, reads)) == pytest.approx(paid / BOARD.ddr_bytes_per_cycle + 46, abs=3)


def test_idle_time_saves_256_bytes_at_most(core):
    reads = [job(PAGE * (1 + port), 8) for port in range(4)]
    prompt, late = (running_cycles(run(core, reads, header=delay << READS_LATE)) for delay in (20, 220))
    assert late - prompt == 200


def test_a_read_sees_a_write_only_after_its_response(core):
    reads, writes = [0, job(PAGE)], [job(PAGE)]
    early = run(core, reads, writes, header=25 << READS_LATE)
    assert early.saturations == checksum(image(), PAGE, 128)
    patient = run(core, reads, writes, header=READS_WAIT)
    assert patient.saturations == checksum(patient.memory, PAGE, 128) != early.saturations


def test_a_write_can_overtake_a_read_in_flight(core):
    result = run(core, [0, job(PAGE)], [job(PAGE)], header=2 << WRITES_LATE)
    assert result.saturations == checksum(result.memory, PAGE, 128)


def test_trace_totals(core):
    result = run(core, [job(PAGE, 20, beats=4)], trace=True)
    retired = result.trace.retire[Unit.LOAD]
    assert retired.busy(Unit.LOAD).tolist() == list(range(3, 80, 4))
    assert retired.read_bytes.tolist() == [72 + 8 * beats for beats in range(3, 80, 4)]
    assert np.array_equal(np.diff(retired.total("array_lacks_weights")), np.diff(retired.cycles))
    assert result.cycles - retired.cycles[-1] == 2
    assert len(result.trace.issue[Unit.ARRAY].cycles) == 0


@pytest.mark.parametrize(
    ("traffic", "message"),
    [
        ({"reads": [job(PAGE, beats=17)]}, "longer than 16 beats"),
        ({"writes": [0, job(2 * PAGE - 64)]}, "m1: the write .* crosses a 4 KiB"),
        ({"reads": [job(IMAGE_BYTES)]}, "outside the image"),
        ({"writes": [job(IMAGE_BYTES)], "backend": "cocotb"}, "outside the image"),
        ({"reads": [job(PAGE, 20)], "header": DROP_VALID}, "AR dropped valid"),
        (
            {"reads": [job(PAGE, 20)], "header": DROP_VALID, "backend": "cocotb", "cycle_limit": 999},
            "AR dropped valid",
        ),
        ({"reads": [job(PAGE, beats=17)], "backend": "cocotb"}, "longer than 16 beats"),
        ({"reads": [job(PAGE + 4)]}, "not aligned"),
        ({"writes": [job(PAGE)], "writable": [range(PAGE, PAGE + 120)]}, "outside its tensors.* 4,216$"),
        ({"writes": [job(PAGE)], "header": EARLY_LAST}, "WLAST is wrong on beat 1 of 16"),
        ({"writes": [job(PAGE)], "header": EARLY_DONE}, "done came before"),
        ({"header": HANG}, "no more progress .* unfinished units: ARRAY$"),
        (
            {"reads": [job(PAGE, 999)], "cycle_limit": 500},
            "cycle limit after 500 cycles; unfinished units: LOAD$",
        ),
        ({"header": HANG, "cycle_limit": 500, "backend": "cocotb"}, "unfinished units: ARRAY$"),
    ],
)
def test_misbehaviour_is_named(core, traffic, message):
    with pytest.raises(CheckFailed, match=message):
        run(core, **traffic)


@pytest.mark.parametrize("response", ["SLVERR", "DECERR"])
@pytest.mark.parametrize(
    ("jobs", "fault"), [("reads", "READ_{} in unit LOAD"), ("writes", "WRITE_{} in unit STORE")]
)
def test_error_responses_become_named_faults(core, response, jobs, fault):
    stress = Stress(error_range=range(PAGE + 300, PAGE + 301), error_response=response)
    with pytest.raises(CheckFailed, match=fault.format(response)):
        run(core, **{jobs: [job(PAGE, 4)]}, stress=stress)


def test_stress_is_slower_and_repeatable(core):
    stresses = [Stress(), *[Stress(seed=5, stall_share=0.3, extra_latency=20)] * 2]
    plain, first, second = (run(core, [job(PAGE, 50)], stress=stress).cycles for stress in stresses)
    assert plain < first == second


def test_waveform_covers_the_chosen_cycles(core, tmp_path):
    waveform = tmp_path / "a frame.vcd"
    run(core, [job(PAGE)], waveform=waveform, waveform_cycles=range(100, 110))
    text = waveform.read_text()
    assert "m0_axi_araddr" in text
    assert sum(line.startswith("#") for line in text.splitlines()) == 20


def test_bad_options_are_refused(core, tmp_path):
    with pytest.raises(InputError, match="use the rtl backend"):
        run(core, backend="cocotb", trace=True)
    with pytest.raises(InputError, match="cannot write"):
        run(core, waveform=tmp_path / "absent" / "frame.vcd")
    with pytest.raises(InputError, match="cannot read"):
        run(tmp_path / "absent.v")
