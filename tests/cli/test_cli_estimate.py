import json
import shutil
import subprocess
import sys

import pytest
from board_files import ZYNQ_7045, architecture_file, saved
from command_line import accelc, compiling, fails, succeeds
from onnx_models import Net

from accelc import estimate, load_build


def test_the_estimate_is_the_compilers_own(model, compiled):
    result = succeeds("estimate", model, "--board", "ax7z020")
    assert result["cycles"] == load_build(compiled).estimated_cycles
    assert result["latency_ms"] == pytest.approx(result["cycles"] / 150e3)
    assert result["fits"] and all(0 < result[key] <= result["budget"][key] for key in result["budget"])
    layers = result["layers"]
    assert (
        sum(layer["cycles"] for layer in layers)
        == sum(result["cycles_by_limit"].values())
        == result["cycles"]
    )
    assert sum(layer["ddr_bytes"] for layer in layers) == result["ddr_bytes"]
    text = accelc("estimate", model, "--board", "ax7z020").stdout
    assert all(layer["name"] in text for layer in layers) and f"{result['cycles']:,} cycles" in text


def test_a_slower_ddr_limits_a_layer_that_streams(tmp_path):
    net = Net()
    model = net.save(tmp_path / "model.onnx", net.conv(net.input(1, 16, 96, 96), 8))
    fast, slow = (estimate(model, board) for board in ("ax7z020", "pynq-z2"))
    assert slow.cycles > 1.3 * fast.cycles and list(slow.cycles_by_limit) == ["DDR"]


def test_programs_add_up(tmp_path):
    net = Net()
    first = net.op("Sin", net.conv(net.input(1, 8, 16, 16), 8, 3))
    model = net.save(tmp_path / "model.onnx", net.conv(net.op("Hardmax", first, axis=1), 8, 3))
    result = succeeds("estimate", model, "--board", "ax7z020")
    assert result["programs"] == 2 and {layer["program"] for layer in result["layers"]} == {1, 2}
    assert result["cycles"] == succeeds(*compiling(model, "build", "--min-sqnr", -99))["estimated_cycles"]


def test_an_architecture_that_does_not_fit(model, tmp_path):
    arch = architecture_file(tmp_path / "wide.toml", array_outputs=32)
    run = accelc("estimate", model, "--board", "ax7z020", "--arch", arch, "--json")
    result = json.loads(run.stdout)
    assert (run.exit_code, result["fits"]) == (1, False) and result["cycles"] > 0 and result["dsp"] > 220
    assert "array_outputs cannot be 32: the nearest value that works is 24" in result["error"]
    assert fails(*compiling(model, "build", "--arch", arch), status=1).startswith(result["error"])
    assert not (tmp_path / "build").exists()
    assert succeeds("estimate", model, "--board", saved(tmp_path / "large.toml", ZYNQ_7045), "--arch", arch)[
        "fits"
    ]


def test_a_build_keeps_its_board(model, tmp_path):
    folder = tmp_path / "my boards"
    folder.mkdir()
    architecture_file(folder / "own.toml")
    board = saved(
        folder / "mine.toml", 'architecture = "own.toml"\n' + ZYNQ_7045.replace("dsp = 900", "dsp = 90")
    )
    succeeds("compile", model, "--board", board, "--allow-oversize")
    shutil.rmtree(folder)
    kept = load_build("build").board
    assert (kept.name, kept.chip.dsp, kept.part) == ("mine", 90, "xc7z045ffg900-2")


def test_a_build_that_holds_only_its_boards_name_opens(build):
    manifest = json.loads((build / "manifest.json").read_text())
    del manifest["board_file"]
    (build / "manifest.json").write_text(json.dumps(manifest))
    assert load_build(build).board.ddr_peak_gb_s == 4.264


def test_estimate_loads_no_slow_library(model):
    script = "import sys, accelc.cli; accelc.estimate(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, model], text=True).split()
    assert not {"torch", "distributed", "matplotlib", "cocotb"} & set(modules)
