import numpy as np
import pytest
from belt_video import Defect, picture, surface
from onnx_models import Net

import accelc


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    """A build that boxes each cell of a 16x16 grid that is red or blue, so a defect comes in pieces."""
    folder = tmp_path_factory.mktemp("belt detector")
    net, weights = Net(), np.zeros((7, 3, 1, 1))
    weights[4:, :, 0, 0] = [[30, -60, 30], [30, 0, -30], [-30, 0, 30]]
    cells = net.op("AveragePool", net.input(1, 3, 32, 32), kernel_shape=[2, 2], strides=[2, 2])
    model = net.save(folder / "model.onnx", net.op("Conv", cells, weights, [0.0, 0, 0, 0, -10, -10, -10]))
    shot = picture(surface([Defect("tear", 0.1), Defect("hole", -0.1)]), 0)
    np.save(folder / "calib.npy", shot[None, ::4, ::4, ::-1].transpose(0, 3, 1, 2) / np.float32(255))
    options = accelc.image_options(
        color="rgb", std=255, decoder="yolo", anchors="2,2", names=["tear", "hole"]
    )
    accelc.compile(model, output=folder / "build", calib=folder / "calib.npy", options=options)
    return folder / "build"
