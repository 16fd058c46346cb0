import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from command_line import accelc, compiling, contents, fails, succeeds
from onnx_models import Net, run_onnxruntime


def test_outputs_are_the_models_own_joined_on_axis_0(model, build, inputs):
    succeeds("run", build, inputs, "-o", "out.npz")
    found = np.load("out.npz")
    expected = [run_onnxruntime(model, {"input": sample[None]}) for sample in np.load(inputs)]
    assert list(found) == list(expected[0])
    for name, values in found.items():
        assert values.dtype == np.float32
        np.testing.assert_allclose(values, np.concatenate([one[name] for one in expected]), atol=5e-3)


def test_without_a_decoder_the_outputs_are_saved(build, inputs):
    text = accelc("run", build, inputs).stdout
    assert "no decoder" in text and "results/outputs.npz" in text and len(np.load("results/outputs.npz")) == 2


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((1, 3, 16, 12)), "needs [N, 3, 12, 16]"),
        (np.zeros((3, 12, 16)), "needs [N, 3, 12, 16]"),
        (np.zeros((0, 3, 12, 16)), "needs [N, 3, 12, 16]"),
        (np.full((1, 3, 12, 16), np.nan), "NaN"),
        (np.full((1, 3, 12, 16), 1e300), "infinity"),
        (np.full((1, 3, 12, 16), 255.0), "holds only -1..1"),
        (np.zeros((1, 3, 12, 16), complex), "give floats"),
        (np.array([{"pickled": True}]), "Python objects"),
    ],
)
@pytest.mark.parametrize("command", ["run", "verify"])
def test_a_bad_array_is_refused(command, array, cause, build, tmp_path):
    np.save("x.npy", array)
    Path("out.npz").write_text("earlier")
    before = contents(tmp_path)
    assert cause in fails(command, build, "x.npy", *(["-o", "out.npz"] if command == "run" else []))
    assert contents(tmp_path) == before


def test_bad_paths_are_refused(build, inputs):
    assert "does not exist" in fails("run", build, "none.npy")
    assert "does not exist" in fails("run", "none", inputs)
    assert "not an accelc build" in fails("synth", ".")
    assert "is the input" in fails("run", build, inputs, "-o", inputs)
    assert "not a file" in fails("run", build, inputs, "-o", build)
    assert "not available" in fails("run", build, inputs, "--backend", "fpga")
    inputs.write_bytes(inputs.read_bytes()[:300])
    assert "cut short" in fails("run", build, inputs)


@pytest.mark.parametrize("name", ["weights.bin", "quantized_graph.npz", "schedule.json"])
def test_a_damaged_build_is_refused(name, build, inputs):
    (build / name).write_bytes((build / name).read_bytes()[:100])
    assert "damaged" in fails("run", build, inputs)


def test_a_build_of_another_version_is_refused_and_can_be_replaced(model, build, inputs):
    manifest = json.loads((build / "manifest.json").read_text())
    (build / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert "version 99" in fails("run", build, inputs)
    succeeds(*compiling(model, build))
    succeeds("run", build, inputs)


def test_saturation_is_reported():
    net = Net()
    net.save("sum.onnx", net.op("Conv", net.input(1, 1, 8, 8), np.ones((1, 1, 8, 8))))
    stripes = np.resize([1.0, -1.0], (64, 1, 8, 8))
    np.save("stripes.npy", stripes + np.random.default_rng(0).normal(0, 0.01, stripes.shape))
    np.save("flat.npy", np.ones((1, 1, 8, 8)))
    succeeds(*compiling("sum.onnx", "build", "--calib", "stripes.npy"))
    assert "warning" not in succeeds("run", "build", "stripes.npy")
    report = succeeds("run", "build", "flat.npy")
    assert report["saturations"] == 1 and "saturated" in report["warning"]


def test_images_need_options_from_somewhere(model, build):
    Path("photos").mkdir()
    picture = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    cv2.imwrite("photos/a.png", picture)
    assert "--color" in fails("run", build, "photos")
    assert "--color" in fails(*compiling(model, "new", "--calib", "photos"))

    tagged = onnx.load(model)
    onnx.helper.set_model_props(tagged, {"accelc.color": "rgb", "accelc.mean": "10,20,30", "accelc.std": "1"})
    onnx.save(tagged, "tagged.onnx")
    succeeds(*compiling("tagged.onnx", "new", "--calib", "photos", "--std", 64))
    succeeds("run", "new", "photos/a.png", "-o", "out.npz")
    tensor = ((picture[..., ::-1] - np.float32([10, 20, 30])) / 64).transpose(2, 0, 1)[None]
    for name, expected in run_onnxruntime(model, {"input": np.ascontiguousarray(tensor)}).items():
        np.testing.assert_allclose(np.load("out.npz")[name], expected, atol=0.03)
