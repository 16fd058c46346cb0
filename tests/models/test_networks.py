import importlib.util
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from accelc.errors import InputError
from accelc.models.ecsmv3_layout import PUBLISHED_KEEP
from accelc.models.export import NETWORKS, export_model
from accelc.models.torch_export import random_network
from accelc.models.untrained import textures


def build(name, **widths):
    with torch.device("meta"):
        return importlib.import_module(NETWORKS[name].module).build(**widths).eval()


def millions_and_gop(name, **widths):
    network, side = build(name, **widths), NETWORKS[name].size
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, side, side, device="meta"))
    return sum(weight.numel() for weight in network.parameters()) / 1e6, counter.get_total_flops() / 1e9


def convolutions(network):
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]


def outputs_of(network, image):
    with torch.no_grad():
        outputs = network(*image.split(3, 1))
    return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]


def sample_image(name, size):
    torch.manual_seed(99)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (NETWORKS[name].mean, NETWORKS[name].std))
    return torch.cat([(textures(1, *size) - mean) / std for _ in NETWORKS[name].inputs], 1)


def decibels(reference, other):
    return 10 * np.log10(np.sum(reference**2) / np.sum((reference - other) ** 2))


@pytest.mark.parametrize(
    ("name", "millions", "gop"),
    [
        ("ecsmv3-yolo", 8.875, 4.80),
        ("yolov3-tiny", 8.852, 5.56),
        ("yolo11n", 2.624, 6.54),
        ("siri-yolo", 2.942, 7.07),
        ("ga-yolo11", 2.144, 5.76),
        ("resnet18", 11.690, 3.63),
        ("mobilenetv2", 3.505, 0.60),
    ],
)
def test_sizes(name, millions, gop):
    assert millions_and_gop(name) == (pytest.approx(millions, abs=0.001), pytest.approx(gop, abs=0.005))


def test_the_published_pruned_size():
    millions, gop = millions_and_gop("ecsmv3-yolo", keep=PUBLISHED_KEEP)
    assert millions >= 6.257
    assert 3.967 <= gop <= 3.967 * 1.01


@pytest.mark.parametrize(
    "widths", [{"keep": 0.8}, {"keep": 0.37}, {"keep": 0.01}, {"keep": 1.0, "width": 0.6}]
)
def test_pruned_layers_fill_whole_blocks_with_small_kernels(widths):
    layers = convolutions(build("ecsmv3-yolo", **widths))
    assert {layer.kernel_size for layer in layers} == {(1, 1), (3, 3)}
    assert all(layer.in_channels % 8 == 0 for layer in layers[1:])


# An export is slow. ga-yolo11 has all of yolo11n's blocks, and the training tests export siri-yolo.
@pytest.mark.parametrize("name", [name for name in NETWORKS if name not in ("yolo11n", "siri-yolo")])
def test_export_computes_what_torch_does(name, tmp_path):
    size = (64, 96)
    path = export_model(name.upper(), tmp_path / "new folder" / "model.onnx", size=size, width=0.25, seed=3)
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert set(metadata) >= {"accelc.color", "accelc.mean", "accelc.std", "accelc.resize"}
    assert b".py" not in b"".join(node.SerializeToString() for node in model.graph.node)

    image = sample_image(name, size)
    inputs = {port: own.numpy() for port, own in zip(NETWORKS[name].inputs, image.split(3, 1), strict=True)}
    exported = onnxruntime.InferenceSession(path).run(NETWORKS[name].outputs, inputs)
    expected = outputs_of(random_network(NETWORKS[name], size, 3, width=0.25), image)
    for reference, output in zip(expected, exported, strict=True):
        assert decibels(reference, output) > 80


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_follow_the_image_and_not_the_rounding(name):
    size = (128, 128)
    network, image = random_network(NETWORKS[name], size, 0, width=0.5), sample_image(name, size)
    exact, mirrored = outputs_of(network, image), outputs_of(network, image.flip(1, 3))

    def round_to_16_bits(layer, inputs, output):
        step = output.abs().max() / 2**14
        return (output / step).round() * step

    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_hook(round_to_16_bits)
    for reference, rounded, other in zip(exact, outputs_of(network, image), mirrored, strict=True):
        assert decibels(reference, rounded) > 45
        assert decibels(reference, other) < 30


def test_seeds_differ():
    first, second = (random_network(NETWORKS["resnet18"], (1, 1), seed, width=0.1) for seed in (0, 1))
    assert not torch.equal(convolutions(first)[0].weight, convolutions(second)[0].weight)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("yolo9000", {}, "choose from ecsmv3-yolo"),
        ("resnet18", {"keep": 0.5}, "no pruned form"),
        ("ecsmv3-yolo", {"keep": 0}, "above 0 and up to 1"),
        ("ecsmv3-yolo", {"keep": float("nan")}, "above 0 and up to 1"),
        ("ecsmv3-yolo", {"size": (416, 400)}, "multiple of 32"),
        ("resnet18", {"size": 0}, "each side"),
        ("resnet18", {"width": 100}, "up to 4"),
        ("resnet18", {"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused(name, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export_model(name, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_without_torch_the_error_names_the_extra(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from accelc.models.export import *; "
    script += "export_model('resnet18', 'model.onnx')"
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "InputError: exporting needs PyTorch" in process.stderr
