"""The CPU's operators on the board side, in NumPy and in C."""

import warnings

import numpy as np
import onnx
import pytest
from onnx_models import Net, run_onnxruntime
from simulated_board import failures, joined_floats, on_pynq_board, probe
from small_builds import compiled

from accelc.boards.driver.arena import Arena
from accelc.boards.image_format import BoardImage
from accelc.compiler.build import load_build
from accelc.compiler.deployment.arena import Unsupported
from accelc.compiler.deployment.image import RULES
from accelc.compiler.deployment.tensors import find_places
from accelc.compiler.frontend.model import OutputPort
from accelc.golden.graph import Shape


def with_constants(model, values):
    """The same model with no inputs, which can stand in for any build's tail."""
    closed = onnx.ModelProto()
    closed.CopyFrom(model)
    for declared, value in zip(model.graph.input, values, strict=True):
        closed.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
    del closed.graph.input[:]
    return closed


def check_tails(variants, folder, tails):
    """`tails` has a model and its outputs by name. Returns the reasons of those that are refused."""
    refused, commands, wanted = {}, [], {}
    for name, (model, expected) in tails.items():
        names = tuple(output.name for output in model.graph.output)
        writer = variants.image(tail=model.SerializeToString(), output_names=names)
        if writer.refused:
            refused[name] = writer.refused
            continue
        image = BoardImage(build := variants.write(folder / name, writer))
        arena = Arena(image)
        arena.run(image.tables["steps"])
        assert image.description["output_types"] == [values.dtype.name for values in expected], name
        for record, values in zip(image.tables["outputs"], expected, strict=True):
            assert arena.value(record).shape == values.shape, name
            np.testing.assert_allclose(arena.value(record), values, 1e-5, 1e-5, err_msg=name)
        commands += [f"open={build}", "run", f"get-outputs={build / 'out'}"]
        wanted[build / "out"] = joined_floats(expected)
    assert not failures(probe(*commands))
    for path, values in wanted.items():
        np.testing.assert_allclose(np.fromfile(path, np.float32), values, 1e-5, 1e-5, err_msg=str(path))
    return refused


def test_onnxs_own_cases_are_right_or_refused(variants, tmp_path):
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    tails = {}
    for case in cases:
        (inputs, outputs), nodes = case.data_sets[0], case.model.graph.node
        are_arrays = all(isinstance(value, np.ndarray | np.generic) for value in (*inputs, *outputs))
        if len(nodes) == 1 and nodes[0].op_type in RULES and are_arrays and inputs[0].dtype == np.float32:
            tails[case.name] = with_constants(case.model, map(np.asarray, inputs)), outputs
    refused = check_tails(variants, tmp_path, tails)
    ran = {model.graph.node[0].op_type for name, (model, _) in tails.items() if name not in refused}
    assert ran >= set(RULES) - {"Cast", "Conv"} and len(tails) - len(refused) > 200
    assert {operator for reasons in refused.values() for operator in reasons} <= {
        "ArgMax",
        "Conv",
        "Gemm",
        "ReduceMax",
        "ReduceSum",
        "ReduceL2",
    }


def distribution_tail(net, x):
    """As YOLO11 ends: a softmax over 16 bins for each side of a box, their mean, and corners to centres."""
    bins, classes = net.op("Split", x, [64, 3], axis=1, outputs=2)
    bins = net.op("Transpose", net.op("Reshape", bins, [0, 4, 16, -1]), perm=[0, 2, 1, 3])
    sides = net.op("Conv", net.op("Softmax", bins, axis=1), np.arange(16.0).reshape(1, 16, 1, 1))
    sides, cells = net.op("Reshape", sides, [1, 4, 21]), net.rng.random((1, 2, 21))
    near = net.op("Sub", cells, net.op("Slice", sides, [0], [2], [1]))
    far = net.op("Add", cells, net.op("Slice", sides, [2], [2**62], [1]))
    boxes = net.op("Concat", net.op("Div", net.op("Add", near, far), 2.0), net.op("Sub", far, near), axis=1)
    return net.op("Concat", net.op("Mul", boxes, net.rng.random((1, 21))), net.op("Sigmoid", classes), axis=1)


def early_tail(net, x):
    """Before opsets 10 and 13 settings were attributes, and a softmax covered every later axis."""
    part = net.op("Slice", net.op("Softmax", x, axis=1), starts=[1, -9], ends=[40, -2], axes=[1, 2])
    part = net.op("Unsqueeze", net.op("Clip", part, min=1e-4, max=1e-3), axes=[0, 3])
    return net.op("ReduceSum", net.op("Cast", net.op("Mul", part, 1e3), to=1), axes=[2, 3], keepdims=0)


def test_whole_tails_match_onnxruntime(variants, tmp_path):
    tails = {}
    for make, opset in ((distribution_tail, 20), (early_tail, 9)):
        net = Net(opset=opset)
        model, x = net.model(make(net, net.input(1, 67, 21))), net.rng.normal(size=(1, 67, 21)).astype("f")
        tails[make.__name__] = with_constants(model, [x]), list(run_onnxruntime(model, {"input": x}).values())
    assert not check_tails(variants, tmp_path, tails)


def test_an_attribute_that_is_never_read_refuses_its_node(variants):
    net = Net(opset=6)
    name = net.op("Add", np.ones((2, 3), "f"), np.ones(2, "f"), broadcast=1, axis=0)
    net.nodes[0].input[1] = net.nodes[0].input[0]
    refused = variants.image(tail=net.model(name).SerializeToString(), output_names=(name,)).refused
    assert refused == {"Add": "it has the attribute axis"}


def test_a_layout_without_even_steps_is_refused():
    port = OutputPort("y", (24,), "y", (((3, 8), (1, 0)),))
    assert find_places(port, Shape(3, 2, 4)).columns.tolist() == [0, 3, 6, 9]
    with pytest.raises(Unsupported):
        find_places(port, Shape(2, 3, 4))


def test_compile_and_both_drivers_name_what_the_board_cannot_run(tmp_path):
    net = Net()
    x = net.op("CumSum", net.conv(net.input(1, 3, 8, 8), 8, 3), 3)
    build = compiled(tmp_path, net, net.op("TopK", x, [2], outputs=2), min_sqnr=-100)
    assert load_build(build).parts[-1].interface.tail
    manifest = (build / "manifest.json").read_text()
    assert '"board_unsupported_ops"' in manifest and "TopK" in manifest.partition("board_limits")[2]
    [(result, message)] = failures(probe(f"open={build}"))
    assert result == "UNSUPPORTED" and "TopK" in message

    np.save(tmp_path / "x.npy", np.zeros((1, 3, 8, 8), np.float32))
    found = on_pynq_board(build, "run", build, "x.npy", folder=tmp_path)
    assert found.returncode == 2 and found.stderr == f"error: {message}\n"
    assert on_pynq_board(build, "selftest", build, folder=tmp_path).returncode == 0
