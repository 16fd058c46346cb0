"""From an ONNX file to a frame on the RTL, through the public functions."""

import json
import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from onnx_models import Net, affine_warp, depthwise, plain_conv, pool, residual, save_random_model

import accelc
from accelc.hw.registers import Unit

SMALL = {"array_outputs": 16, "accumulator_depth": 128, "scratchpad_banks": 4, "scratchpad_kib": 32}
SEEDS = range(*map(int, os.environ.get("NETWORK_SEEDS", "100:112").split(":")))


@pytest.fixture
def small(tmp_path):
    """An architecture in which even small layers need strips, slices and bands."""
    path = tmp_path / "small.toml"
    sizes = json.loads(os.environ["ARCHITECTURE"]) if "ARCHITECTURE" in os.environ else SMALL
    path.write_text("".join(f"{name} = {value}\n" for name, value in ({"format_version": 1} | sizes).items()))
    return path


def verified(model, *, backend="rtl", profile=False, **options):
    build = accelc.compile(model, output=model.parent / "build", **options).build.folder
    result = accelc.verify(build, backend=backend, profile=profile)
    assert result.values_compared > 0
    assert result.mismatches == 0, result.failures
    return result


def inverted_residual(path, side=24):
    net = Net()
    x = net.conv(net.input(1, 3, 2 * side, 2 * side), 24, 3, strides=[2, 2])
    wide = net.op("HardSwish", net.conv(net.op("Relu", net.conv(x, 96, 3)), 96, 3, 96))
    return net.save(path, affine_warp(net, net.op("Add", x, net.conv(wide, 24))))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_network_verifies_on_both_architectures(tmp_path, small, seed):
    model = save_random_model(tmp_path / "model.onnx", seed)
    for arch in (None, small):
        verified(model, arch=arch, min_sqnr=-np.inf)


@pytest.mark.parametrize("name", ["ecsmv3-yolo", "yolov3-tiny", "resnet18", "mobilenetv2"])
def test_each_benchmark_network_verifies_at_a_small_size(tmp_path, name):
    result = verified(accelc.export(name, tmp_path / "model.onnx", size=(64, 96), width=0.4), min_sqnr=30)
    assert result.cycles == pytest.approx(result.build.program.estimated_cycles, rel=0.05)


@pytest.mark.parametrize("name", ["yolo11n", "siri-yolo", "ga-yolo11", "msam-yolov5", "kpa-vit"])
def test_each_network_with_attention_runs_whole_at_a_small_size(tmp_path, name):
    result = verified(accelc.export(name, tmp_path / "model.onnx", size=(64, 96)), min_sqnr=30)
    assert len(result.build.parts) == 1 and result.build.interface.head is None
    assert result.cycles == pytest.approx(result.build.estimated_cycles, rel=0.05)


def test_maps_far_larger_than_the_scratchpad(tmp_path, small):
    result = verified(inverted_residual(tmp_path / "model.onnx", side=60), arch=small)
    assert result.cycles == pytest.approx(result.build.estimated_cycles, rel=0.05)


def test_a_layer_that_no_tile_fits_is_refused(tmp_path, small):
    net = Net()
    model = net.save(tmp_path / "model.onnx", net.conv(net.input(1, 2048, 7, 7), 8, 7))
    with pytest.raises(accelc.InputError, match="fits the scratchpad.*scratchpad_kib"):
        accelc.compile(model, output=tmp_path / "build", arch=small)


@pytest.mark.parametrize("seed", range(2))
def test_a_small_network_verifies_under_cocotb(tmp_path, small, seed):
    steps = (plain_conv, depthwise, pool, residual, affine_warp)
    verified(save_random_model(tmp_path / "model.onnx", seed, steps, length=4), arch=small, backend="cocotb")


def test_the_profile_accounts_for_the_frame(tmp_path):
    result = verified(inverted_residual(tmp_path / "model.onnx"), profile=True)
    layers, groups = result.profile.layers, result.profile.groups
    assert {"winograd", "gemm", "vector"} < {layer.engine for layer in layers}
    assert sum(group.cycles for group in groups) == result.cycles
    assert sum(group.array_busy for group in groups) == pytest.approx(result.frame.busy[Unit.ARRAY], abs=2)
    assert all(layer.cycles >= layer.compute_bound for layer in layers if "+" not in layer.engine)
    assert layers[0].waits["load"] > 0
    assert result.frame.saturations == result.saturations

    events = json.loads(result.timeline.read_text())["traceEvents"]
    assert {event["args"]["name"] for event in events if event["ph"] == "M"} == {unit.name for unit in Unit}
    for unit in Unit:
        slices = [event for event in events if event["ph"] == "X" and event["tid"] == unit + 1]
        assert len(slices) == len(result.build.program.instruction_layers[unit])
        assert all(first["ts"] + first["dur"] <= then["ts"] + 1e-6 for first, then in pairwise(slices))


def test_the_benchmark_takes_any_model(tmp_path):
    net = Net()
    model = net.save(tmp_path / "my $model.onnx", net.conv(net.input(1, 64, 30, 30), 128, 3))
    command = [sys.executable, "-m", "accelc.bench", model, "--engines", "gemm", "--engines", "auto"]
    subprocess.run([*command, "-o", tmp_path, "--min-sqnr", "30"], check=True)
    lines = (tmp_path / "results.md").read_text().splitlines()
    header, _, direct, best = ([cell.strip() for cell in line.split("|")] for line in lines[2:6])
    direct, best = (dict(zip(header, row, strict=True)) for row in (direct, best))
    assert direct["Plain bound, ms"] == f"{30 * 30 * 64 * 128 * 9 / 256 / 150e3:.2f}"
    assert float(best["ms"]) < 0.7 * float(direct["ms"])
    assert (tmp_path / "layers.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("size", [(300, 400), (70, 90)])
def test_a_resize_reads_a_large_source_about_once(tmp_path, size):
    net = Net()
    x = net.input(1, 8, 200, 240)
    resized = net.op("Resize", x, "", "", net.constant([1, 8, *size]), mode="linear")
    result = verified(net.save(tmp_path / "model.onnx", resized))
    assert result.frame.read_bytes < 1.6 * 2 * 8 * 200 * 240


def test_too_many_programs_are_refused(tmp_path):
    net = Net()
    x = net.input(1, 8, 4, 4)
    weights = net.constant(net.weights(8, 8, 1, 1))
    for _ in range(70):
        x = net.op("LRN", net.op("Conv", x, weights), size=3)
    with pytest.raises(accelc.InputError, match="more than 64 programs.*LRN"):
        accelc.compile(net.save(tmp_path / "model.onnx", x), output=tmp_path / "build")
