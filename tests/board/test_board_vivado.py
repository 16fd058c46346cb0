"""The Vivado script under tclsh, against a stub, and the Verilog that it reads."""

import re
import shutil
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from simulated_board import BOARD, HERE, execute, tool

from accelc.boards.board import load_board, parse_board
from accelc.boards.generate.top_module import MODULE, top_module
from accelc.boards.generate.vivado import tcl_word, vivado_files
from accelc.boards.resource_model import estimate_resources
from accelc.errors import InputError
from accelc.hw.registers import Register
from accelc.hw.rtl.axi import AXI_LITE
from accelc.hw.rtl.register_file import RegisterFile
from accelc.hw.verilog import convert
from accelc.sim.tools import find_verilator, find_yosys
from accelc.sim.verilator import RESET_CYCLES

RESULTS = {"accelc.bit", "accelc.hwh", "accelc_platform.xsa"}
AWKWARD = 'my $HOME [exit 7] {a "b\\ é;#'


def prepared(folder, board=BOARD, **architecture):
    (folder / "vivado").mkdir(parents=True)
    (folder / "accelc_core.v").touch()
    for name, content in vivado_files(
        board.with_architecture(replace(board.architecture, **architecture))
    ).items():
        (folder / "vivado" / name).write_bytes(content)
    return folder


def vivado(build, *arguments, scratch=None, **stub):
    command = [tool("tclsh"), HERE / "vivado_stub.tcl", build / "vivado/build.tcl", *arguments]
    variables = {f"STUB_{name.upper()}": value for name, value in stub.items()}
    result = execute(
        command, folder=build.parent, LC_ALL="C.UTF-8", TMPDIR=scratch or build.parent, **variables
    )
    made = RESULTS & {path.name for path in (build / "vivado").iterdir()}
    assert (result.returncode, made) == ((1, set()) if result.stderr else (0, RESULTS)), result.stderr
    return result.stderr or result.stdout, result.stdout


def test_a_compiled_build_gets_its_bitstream_and_utilization(small_detector, tmp_path):
    build = shutil.copytree(small_detector, tmp_path / "build", ignore=shutil.ignore_patterns("*.bit"))
    said, _ = vivado(build)
    estimate = estimate_resources(BOARD.architecture)
    assert re.search(rf"accelc: DSPs +55 +{estimate.dsp} +220\n", said)
    assert re.search(rf"accelc: Slice LUTs +11111 +{estimate.lut} +53200\n", said) and "?" not in said
    for line in (
        "net core/irq ps7/IRQ_F2P",
        "address ps7/M_AXI_GP0 0x43c00000 0x00001000",
        "part xc7z020clg400-2",
    ):
        assert f"stub: {line}\n" in said
    assert "accelc-work-2" in vivado(build, generated="srcs")[0] and (build / "vivado/accelc-work-1").is_dir()


@pytest.mark.parametrize(
    ("name", "settings", "ddr_bytes"),
    [
        (
            "ax7z020",
            ["UART1_UART1_IO MIO 48 .. 49", "UIPARAM_DDR_BUS_WIDTH 32 Bit", "MIO_27_IOTYPE HSTL 1.8V"],
            1 << 30,
        ),
        (
            "pynq-z2",
            ["UART0_UART0_IO MIO 14 .. 15", "UIPARAM_DDR_BUS_WIDTH 16 Bit", "UIPARAM_DDR_FREQ_MHZ 525"],
            1 << 29,
        ),
    ],
)
def test_each_board_has_its_own_settings(tmp_path, name, settings, ddr_bytes):
    said, _ = vivado(prepared(tmp_path / "build", load_board(name)))
    assert all(f"CONFIG.PCW_{setting}\n" in said for setting in [*settings, "SD0_SD0_IO MIO 40 .. 45"])
    assert f"address core/m0_axi 0x00000000 {ddr_bytes:#010x}" in said
    assert f"CONFIG.PCW_DDR_RAM_HIGHADDR 0x{ddr_bytes - 1:08X}\n" in said


@pytest.mark.parametrize(
    ("mhz", "source"), [(150, "mmcm/clk_out1"), (143, "mmcm/clk_out1"), (125, "ps7/FCLK_CLK0")]
)
def test_an_mmcm_gives_the_clock_that_the_ps_cannot(tmp_path, mhz, source):
    for said, _ in (
        vivado(prepared(tmp_path / "a", clock_mhz=mhz)),
        vivado(prepared(tmp_path / "b"), f"clock_mhz={mhz}"),
        vivado(prepared(tmp_path / "c"), "jobs", 2, "clock_mhz", mhz),
    ):
        assert f"net {source} core/aclk" in said
        assert ("net mmcm/locked resets/dcm_locked" in said) == (mhz != 125)


@pytest.mark.parametrize(("count", "ports"), [(1, "0"), (2, "02"), (4, "0123")])
def test_only_the_ports_in_use_are_connected(tmp_path, count, ports):
    said, _ = vivado(prepared(tmp_path / "build", axi_ports=count))
    assert re.findall(r"bus core/m(\d)_axi ps7/S_AXI_HP\1", said) == list(ports)


@pytest.mark.parametrize(
    ("stub", "arguments", "words"),
    [
        ({"setup": "-0.400"}, [], "setup slack is -0.4.*clock_mhz=141"),
        ({"hold": "-0.001"}, [], "hold slack is -0.001 ns"),
        ({"pulse": "-0.5"}, [], "pulse width slack"),
        ({"setup": ""}, [], "no setup slack"),
        ({"unconstrained": 1}, [], "timing was not checked"),
        ({"io_pll": 1050.0}, [], "FCLK_CLK0 is 95"),
        ({"failing": "synth_1"}, [], "synthesis failed"),
        ({"failing": "impl_1"}, [], "implementation failed"),
        ({}, ["clock_mhz=[exit]"], "give a whole number"),
        ({}, ["fast"], "is no option"),
        ({}, ["jobs"], "is no option"),
        ({}, ["work=a b"], "Vivado cannot work in"),
    ],
)
def test_a_failure_leaves_no_bitstream(tmp_path, stub, arguments, words):
    error, said = vivado(prepared(tmp_path / "build"), *arguments, **stub)
    assert re.fullmatch(f"error: .*{words}.*\n", error)
    assert ("11111" in said) == any(word in words for word in ("slack", "timing", "implementation"))


def test_awkward_paths_and_names_stay_text(tmp_path):
    board = parse_board(
        AWKWARD, BOARD.text.replace('"MT41J256M16 RE-125"', f"'{AWKWARD}'"), BOARD.architecture
    )
    said, _ = vivado(prepared(tmp_path / AWKWARD, board))
    assert f"for {AWKWARD} at" in said and f"DDR_PARTNO {AWKWARD}\n" in said
    assert (tmp_path / "accelc-work-1").is_dir() and tcl_word(AWKWARD + "\n\U0001f600").isascii()


def test_a_board_without_its_settings_is_refused(tmp_path):
    board = parse_board("mine", BOARD.text.partition("[ps7]")[0], BOARD.architecture)
    error, said = vivado(prepared(tmp_path / "build", board))
    assert "has no [ps7] table" in error and not said


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("PRESET_BANK1_VOLTAGE", "# ", "lacks PRESET_BANK1_VOLTAGE"),
        ("MIO_28-53", "MIO_28-54", "is no setting"),
        ("UART1_UART1_IO", '"a [b]"', "is no setting"),
        ("SD0_PERIPHERAL_ENABLE = 1", "SD0_PERIPHERAL_ENABLE = true", "give a number or a text"),
    ],
)
def test_bad_settings_are_refused(old, new, words):
    with pytest.raises(InputError, match=words):
        parse_board("mine", BOARD.text.replace(old, new), BOARD.architecture)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("design.tcl", "resets/ext_reset_in", "resets/ext_resetn"),
        ("design.tcl", "PCW_IRQ_F2P_INTR", "PCW_IRQ_F2P"),
        ("design.tcl", " control/aclk", ""),
        ("design.tcl", "apply_board_preset", "apply_preset"),
        ("design.tcl", "$clock ps7/S_AXI", "ps7/FCLK_CLK0 ps7/S_AXI"),
        ("build.tcl", "-include_bit", "-with_bit"),
        ("accelc_top.v", "[3:0] m0_axi_arlen", "[7:0] m0_axi_arlen"),
    ],
)
def test_the_stub_catches_mistakes(tmp_path, file, old, new):
    path = prepared(tmp_path / "build") / "vivado" / file
    path.write_text(path.read_text().replace(old, new))
    assert vivado(tmp_path / "build")[0].startswith("error: stub: ")


def test_the_verilog_passes_verilators_lint(small_detector):
    files = ["vivado/accelc_top.v", "accelc_core.v"]
    assert "%" not in find_verilator().run(["--lint-only", "--top-module", MODULE, *files], small_detector)


def write_top_module(folder, build, body, **architecture):
    """Around a core that has the build's pins and nothing but `body`."""
    core = (build / "accelc_core.v").read_text().partition("endmodule")[0]
    header, pins = core.partition(");")[0], re.findall(r"^  (?:input|output) .*", core, re.MULTILINE)
    (folder / "accelc_core.v").write_text(
        "\n".join(["/* verilator lint_off UNDRIVEN */", header + ");", *pins, body, "endmodule\n"])
    )
    (folder / "accelc_top.v").write_text(top_module(replace(BOARD.architecture, **architecture)))


@pytest.mark.parametrize("ports", [1, 2, 4])
def test_the_top_module_joins_every_pin_of_the_core(small_detector, tmp_path, ports):
    """With every warning, but for those that are the point: unused bits and outputs, and power-up values."""
    write_top_module(tmp_path, small_detector, "", axi_ports=ports)
    waived = ("-Wno-UNUSEDSIGNAL", "-Wno-PINCONNECTEMPTY", "-Wno-PROCASSINIT")
    assert "%" not in find_verilator().run(
        ["--lint-only", "-Wall", *waived, "accelc_top.v", "accelc_core.v"], tmp_path
    )


def test_any_reset_is_long_enough_and_no_access_is_lost_in_it(small_detector, tmp_path):
    """A read or a write that is never answered hangs the CPU."""
    identifier = BOARD.architecture.identifier
    pins = "".join(f", .axi_{name}(s_axi_{name})" for name in AXI_LITE.members)
    body = f"registers registers(.clk(clk), .rst(rst){pins}); assign irq = rst;"
    write_top_module(tmp_path, small_detector, body)
    (tmp_path / "registers.v").write_text(convert(RegisterFile(identifier), "registers"))
    shutil.copy(HERE / "reset_bench.v", tmp_path)
    script = (
        f"read_verilog -DID_OFFSET={Register.ID:d} reset_bench.v accelc_top.v accelc_core.v registers.v; "
        "hierarchy -top reset_bench; proc; flatten; opt_clean; sim -clock clk -n 400"
    )
    rows = re.findall(r"^cycle((?: +\d+){4})$", find_yosys().run(["-p", script], tmp_path), re.MULTILINE)
    in_reset, written, read, value = np.array([row.split() for row in rows], np.int64).T
    resets = [len(list(cycles)) for level, cycles in groupby(in_reset) if level]
    assert len(resets) == 2 and min(resets) >= RESET_CYCLES and not in_reset[-1]
    assert written.sum() == 2 and value[read == 1].tolist() == [identifier] * 2
