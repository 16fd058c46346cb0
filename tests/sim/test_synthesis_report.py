from dataclasses import replace

import pytest

from accelc.boards.board import load_board
from accelc.errors import CheckFailed, InputError
from accelc.sim.synthesis import count_resources, synthesize
from accelc.sim.tools import find_yosys

BOARD = load_board("ax7z020")

EVERY_KIND = """
module unit(input clk, write, input [6:0] write_at, read_next, input [15:0] data,
            output reg [15:0] a, b, c, d, output reg [31:0] product, output delayed, output [63:0] result);
    reg [15:0] ram32[0:31], ram64[0:63], block[0:1023];
    reg ram128[0:127];
    reg [6:0] read_at;
    reg [19:0] delay;
    reg [63:0] total, held;
    assign delayed = delay[19];
    assign result = held;
    always @(posedge clk) begin
        read_at <= read_next;
        if (write) {ram32[write_at[4:0]], ram64[write_at[5:0]], block[data[9:0]]} <= {3{data}};
        if (write) ram128[write_at] <= data[0];
        a <= ram32[read_at[4:0]] + data;
        b <= ram64[read_at[5:0]] + data;
        c <= ram128[read_at] + data;
        d <= block[{read_at, write_at[2:0]}];
        product <= data * held[15:0];
        delay <= {delay, write};
        total <= total + data;
        held <= total;
    end
endmodule
"""

BREAKS_THE_RULES = """
module unit(input clk, other_clk, write, m0_axi_rvalid, input [7:0] at,
            output reg a, b, output m0_axi_rready);
    reg single_port[0:255];
    assign m0_axi_rready = m0_axi_rvalid && a;
    always @(posedge clk) begin
        if (write) single_port[at] <= b;
        a <= single_port[at] ^ b;
    end
    always @(posedge other_clk) b <= a;
endmodule
"""


def report_of(text, tmp_path, board=BOARD):
    path = tmp_path / "a unit.v"
    path.write_text(text)
    return synthesize(path, board, top="unit")


@pytest.fixture(autouse=True)
def fresh_reports(tmp_path, monkeypatch):
    find_yosys()  # remembered, so that it is not installed again into the empty cache
    monkeypatch.setenv("ACCELC_CACHE", str(tmp_path / "cache"))


def test_resources_and_paths(tmp_path):
    report = report_of(EVERY_KIND, tmp_path)
    assert report.fits
    assert (report.used.dsp, report.used.bram36) == (1, 0.5)
    assert {"RAM32M", "RAM64M", "RAM128X1D", "SRLC32E"} <= set(report.cells)
    # A 64-bit carry chain is the slowest, and the listed paths agree with Yosys's own figure.
    assert 2.5 < report.used.logic_delay_ns == report.worst_paths[0].delay_ns < 3.5
    assert report.worst_paths[0].end.startswith("total[")
    assert any("RAM" in step for path in report.worst_paths for step in path.steps[1:])
    assert report.worst_fan_outs[0].net.startswith("read_at[")
    assert report.describe().endswith("\nfits")

    hurried = replace(BOARD.architecture, clock_mhz=250)
    tight = replace(BOARD, chip=replace(BOARD.chip, dsp=0), architecture=hurried)
    over = report_of(EVERY_KIND, tmp_path, tight).as_json()
    assert not over["fits"]
    assert [failure.split()[0] for failure in over["failures"]] == ["dsp", "logic_delay_ns"]


@pytest.mark.parametrize(("cell", "bits"), [("RAM32M", 5), ("RAM64M", 6), ("RAM128X1D", 7)])
def test_paths_through_lut_ram_are_timed(cell, bits, tmp_path):
    width = 1 if cell == "RAM128X1D" else 6
    design = f"""
    module unit(input clk, write, input [{bits - 1}:0] write_at, read_at, input [{width - 1}:0] data,
                output [{width - 1}:0] read);
        reg [{width - 1}:0] ram[0:{2**bits - 1}];
        assign read = ram[read_at];
        always @(posedge clk) if (write) ram[write_at] <= data;
    endmodule
    """
    report = report_of(design, tmp_path)
    assert cell in report.cells
    clock_buffer = 0.096
    assert report.used.logic_delay_ns == pytest.approx(clock_buffer + 1.153)


def test_broken_rules_fail(tmp_path):
    report = report_of(BREAKS_THE_RULES, tmp_path)
    assert report.failures == (
        "RAM256X1S has no timing arcs, so paths through it vanish",
        "there are 2 clocks",
        "a combinational path runs from m0_axi_rvalid to m0_axi_rready",
    )


def test_memories_count_by_the_luts_that_they_occupy():
    used = count_resources(
        {"LUT6": 10, "RAM32M": 2, "RAM64X1D": 1, "SRL16E": 3, "RAMB18E1": 3, "FDSE": 2}, 1.0
    )
    assert (used.lut, used.lut_memory, used.bram36, used.ff) == (23, 13, 1.5, 2)


def test_bad_input(tmp_path):
    with pytest.raises(CheckFailed, match="syntax error"):
        report_of("module unit(", tmp_path)
    with pytest.raises(InputError, match="not the name"):
        synthesize(tmp_path / "unit.v", BOARD, top="a; shell")
