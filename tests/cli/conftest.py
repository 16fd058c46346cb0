import shutil

import numpy as np
import pytest
from command_line import compiling, succeeds
from onnx_models import Net


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A small network with two outputs, from an input [1, 3, 12, 16]."""
    net = Net()
    x = net.op("HardSwish", net.conv(net.input(1, 3, 12, 16), 16, 3))
    features = net.op("Add", x, net.conv(net.op("Relu", net.conv(x, 16, 3, 16)), 16, 3))
    logits = net.dense(net.op("GlobalAveragePool", features), 5)
    return net.save(tmp_path_factory.mktemp("model") / "small net.onnx", features, logits)


@pytest.fixture(scope="session")
def compiled(model):
    succeeds(*compiling(model, model.parent / "build"))
    return model.parent / "build"


@pytest.fixture
def build(compiled, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(compiled, tmp_path / "my build")


@pytest.fixture
def inputs(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((2, 3, 12, 16), np.float32))
    return tmp_path / "x.npy"
