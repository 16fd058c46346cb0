import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import accelc, compiling, contents, fails, succeeds
from onnx_models import Net, run_onnxruntime

from accelc.compiler.files import write_npz


def test_the_report_and_the_build(model, compiled, tmp_path):
    report = succeeds(*compiling(model, "new/build"))
    assert report["programs"] == 1 and report["host_ops"] == [] and report["sqnr_db"] > 45
    assert report["gop"] == pytest.approx(2e-9 * (12 * 16 * 16 * 9 * (3 + 1 + 16) + 16 * 5))
    assert contents(tmp_path / "new/build") == contents(compiled)
    manifest = json.loads((compiled / "manifest.json").read_text())
    assert manifest["format_version"] == 1 and manifest["inputs"][0]["range"] == [0, 1]
    assert "Conv 3x3 hard_swish" in (compiled / "schedule.txt").read_text()


def test_the_summary_states_its_assumption_and_the_next_step(model):
    text = accelc(*compiling(model, "my build")).stdout
    assert "assuming inputs in 0..1" in text and "accelc verify 'my build'" in text


def test_every_stage_can_be_dumped(model, tmp_path):
    stages = succeeds(*compiling(model, "build", "--dump", "stages"))["stage_seconds"]
    dumps = sorted((tmp_path / "stages").iterdir())
    assert [path.stem[3:] for path in dumps] == list(stages) and all(path.read_text() for path in dumps)


@pytest.mark.parametrize(("engines", "used"), [("gemm", False), ("winograd", True)])
def test_engines(model, tmp_path, engines, used):
    succeeds(*compiling(model, "build", "--engines", engines))
    assert ("WinogradConv" in (tmp_path / "build/schedule.txt").read_text()) == used


def one_conv(path, change):
    net = Net()
    x = net.input(1, 3, 8, 8)
    onnx.save(net.model(net.op("Conv", change(net, x), net.weights(4, 3, 1, 1))), path)


def nan_weights(net, x):
    return net.op("Conv", x, np.full((3, 3, 1, 1), np.nan))


BAD_MODELS = {
    "missing": (lambda path, good: None, "cannot read"),
    "empty": (lambda path, good: path.touch(), "empty"),
    "truncated": (lambda path, good: path.write_bytes(good.read_bytes()[:3000]), "truncated"),
    "text": (lambda path, good: path.write_text("hello, world\n"), "not an ONNX model"),
    "folder": (lambda path, good: path.mkdir(), "not a file"),
    "NaN weights": (lambda path, good: one_conv(path, nan_weights), "NaN"),
    "operator": (
        lambda path, good: one_conv(path, lambda net, x: net.op("Mystery", x, domain="com.example")),
        "Mystery",
    ),
    "attribute": (
        lambda path, good: one_conv(
            path, lambda net, x: net.op("Resize", x, "", [1, 1, 2.0, 2], mode="lanczos")
        ),
        "mode",
    ),
}


@pytest.mark.parametrize("kind", BAD_MODELS)
def test_a_bad_model_gets_one_error_and_leaves_the_build(kind, model, build, tmp_path):
    write, cause = BAD_MODELS[kind]
    write(tmp_path / "bad.onnx", model)
    before = contents(tmp_path)
    assert cause in fails(*compiling("bad.onnx", build))
    assert cause in fails(*compiling("bad.onnx", "another"))
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--board", "zcu102"], "choose from ax7z020"),
        (["--input-shape", "1,3,12,17"], "does not fit"),
        (["--input-shape", "1,3,H,W"], "whole numbers"),
        (["--input-shape", "other=1,3,12,16"], "not an input"),
        (["--arch", "none.toml"], "architecture file"),
        (["--calib", "none"], "does not exist"),
        (["--calib", "wrong.npy"], "needs [N, 3, 12, 16]"),
        (["--mean", "1,2"], "2 values"),
        (["--std", "0"], "above 0"),
        (["--color", "cmyk"], "rgb, bgr, grey"),
        (["--engines", "fft"], "--engines"),
        (["--frobnicate"], "--help"),
    ],
)
def test_a_bad_option_gets_one_error_and_leaves_the_build(options, cause, model, build):
    np.save("wrong.npy", np.zeros((2, 3, 16, 12)))
    before = contents(build)
    assert cause in fails(*compiling(model, build, *options))
    assert contents(build) == before


def test_an_unusable_result_names_its_layers_and_writes_nothing(tmp_path):
    net = Net()
    x = net.input(1, 1, 8, 8)
    # The difference of two nearly equal tensors lies below the last bit of either.
    twins = [net.op("Tanh", net.op("Conv", x, np.full((1, 1, 1, 1), gain))) for gain in (1.0, 1.00001)]
    net.save("twins.onnx", net.op("Sub", *twins))
    message = fails(*compiling("twins.onnx", "build"), status=1)
    assert "lose most are 'Sub" in message and not (tmp_path / "build").exists()
    assert "reciprocal" not in message
    assert succeeds(*compiling("twins.onnx", "build", "--min-sqnr", -200))["sqnr_db"] < 20


def test_a_divisor_of_too_wide_a_range_is_named_with_its_remedy():
    def dividing(epsilon):
        net = Net()
        x = net.op("Relu", net.conv(net.input(1, 3, 16, 16), 2, 3))
        total = net.op("Add", net.op("ReduceSum", x, [1]), epsilon)
        return compiling(net.save("shares.onnx", net.conv(net.op("Div", x, total), 4)), "build")

    assert "as a larger epsilon does" in fails(*dividing(1e-9), status=1)
    assert succeeds(*dividing(0.1))["sqnr_db"] > 40


def test_a_full_disk_leaves_the_build(model, build, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(build)
    monkeypatch.setattr("accelc.compiler.build.save_graph", full)
    assert "No space left" in fails(*compiling(model, build, "--engines", "gemm"))
    assert contents(build) == before


def test_other_peoples_files_stay(model, build, tmp_path):
    (build / "notes").mkdir()
    (build / "notes/mine.txt").write_text("mine")
    before = contents(build)
    succeeds(*compiling(model, build))
    assert contents(build) == before

    (tmp_path / "site").mkdir()
    (tmp_path / "site/manifest.json").write_text("{}")
    assert "not part of an accelc build" in fails(*compiling(model, "site"))
    assert "is a file" in fails(*compiling(model, "site/manifest.json"))
    assert (tmp_path / "site/manifest.json").read_text() == "{}"


def test_a_tail_runs_on_the_cpu_and_leaves_with_its_build(model, tmp_path, inputs):
    net = Net()
    scores = net.op("Softmax", net.dense(net.input(1, 3, 12, 16), 7))
    net.save("tail.onnx", scores)
    assert succeeds(*compiling("tail.onnx", "build"))["host_ops"] == ["Softmax"]
    succeeds("run", "build", inputs, "-o", "out.npz")
    expected = run_onnxruntime("tail.onnx", {"input": np.load(inputs)[1:]})[scores]
    np.testing.assert_allclose(np.load("out.npz")[scores][1:], expected, atol=1e-3)
    succeeds(*compiling(model, "build"))
    assert not (tmp_path / "build/tail.onnx").exists()


def test_a_tail_that_picks_rows_is_judged_before_it():
    net = Net()
    net.save("pick.onnx", net.op("ArgMax", net.conv(net.input(1, 3, 8, 8), 4), axis=1))
    report = succeeds(*compiling("pick.onnx", "build"))
    assert "before the CPU's tail" in report["sqnr_reference"] and report["sqnr_db"] > 45


def test_several_inputs_with_open_sizes_calibrate_from_an_npz():
    net, rng = Net(), np.random.default_rng(0)
    first, second = net.input("n", 4, "h", "w", name="a=1"), net.input("n", 4, "h", "w", name="file")
    product = net.op("Mul", first, second)
    onnx.save(net.model(product), "two.onnx")
    arrays = {name: rng.normal(0, 50, (9, 4, 5, 6)).astype("f") for name in (first, second)}
    write_npz(Path("x.npz"), arrays)
    assert "--input-shape" in fails(*compiling("two.onnx", "build"))
    shapes = ["--input-shape", "a=1=1,4,5,6", "--input-shape", "file=1x4x5x6"]
    report = succeeds(*compiling("two.onnx", "build", "--calib", "x.npz", *shapes))
    assert report["calibration"].startswith("7 of the 9 inputs")
    succeeds("run", "build", "x.npz", "-o", "out.npz")
    np.testing.assert_allclose(np.load("out.npz")[product], arrays[first] * arrays[second], atol=20)
    np.save("one.npy", arrays[first])
    assert "several inputs" in fails("run", "build", "one.npy")


def test_without_calibration_a_stored_input_range_is_used():
    net = Net()
    pixels = net.input(1, 3, 8, 8, element=onnx.TensorProto.UINT8)
    net.save("bytes.onnx", net.conv(net.op("Cast", pixels, to=onnx.TensorProto.FLOAT), 4))
    net = Net()
    grid = np.float32(0.5), np.int8(0)
    rounded = net.op("DequantizeLinear", net.op("QuantizeLinear", net.input(1, 3, 8, 8), *grid), *grid)
    net.save("qdq.onnx", net.conv(rounded, 4))
    for name, limits in (("bytes.onnx", "0..255"), ("qdq.onnx", "-64..63.5")):
        report = succeeds(*compiling(name, "build"))
        assert f"inputs in {limits}" in report["calibration"] and report["sqnr_db"] > 60


def test_a_file_that_onnxruntime_cannot_run_is_judged_by_its_float_graph(model):
    future = onnx.load(model)
    future.ir_version = 99
    onnx.save(future, "future.onnx")
    report = succeeds(*compiling("future.onnx", "build"))
    assert "onnxruntime cannot run" in report["sqnr_reference"] and report["sqnr_db"] > 45


def test_usage_errors():
    assert "MODEL" in fails("compile")
    assert "No such command" in fails("assemble")
    assert "unknown network" in fails("export", "alexnet", "-o", "x.onnx")
    assert accelc().exit_code == 2 and accelc("--help").exit_code == 0


def test_start_up_is_light_and_the_commands_never_import_torch(model, inputs):
    script = """
import sys, accelc.cli
assert "numpy" not in sys.modules
accelc.compile(sys.argv[1]), accelc.run("build", sys.argv[2]), accelc.verify
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, model, inputs], check=True)
