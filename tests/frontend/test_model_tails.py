import numpy as np
import pytest
from frontend_checks import checked, kinds
from onnx_models import Net

from accelc.compiler.frontend.importer import import_onnx
from accelc.compiler.frontend.limits import AFTER_LAST_LAYER
from accelc.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_a_final_softmax_runs_on_the_cpu_and_says_why(path):
    net = Net()
    pooled = net.op("ReduceMean", net.op("Relu", net.conv(net.input(1, 3, 8, 8), 10)), [2, 3], keepdims=0)
    model = checked(net.save(path, net.op("Softmax", pooled, name="scores"), pooled), ("Softmax",))
    assert kinds(model) == {"Conv": 1, "Depthwise": 2}
    assert model.host_reasons == (f"Softmax node 'scores': {AFTER_LAST_LAYER.text}",)


def test_reshapes_and_transposes_alone_are_no_tail(path):
    net = Net()
    x = net.op("Reshape", net.conv(net.input(1, 3, 20, 20), 18), [1, 3, 6, 20, 20])
    model = checked(net.save(path, net.op("Sigmoid", net.op("Transpose", x, perm=[0, 1, 3, 4, 2]))))
    assert model.tail is None and kinds(model) == {"Conv": 1}


def heads(net, channels):
    x = net.conv(net.input(1, 3, 32, 32), 64, 3)
    maps = [net.conv(x, channels, 3, strides=[stride] * 2) for stride in (2, 4)]
    return net.op("Concat", *(net.op("Reshape", head, [1, channels, -1]) for head in maps), axis=2)


def test_box_decoding_stays_on_the_accelerator_up_to_its_convolution(path):
    net = Net()
    bins, classes = net.op("Split", heads(net, 66), [64, 2], axis=1, outputs=2)
    bins = net.op(
        "Softmax", net.op("Transpose", net.op("Reshape", bins, [1, 4, 16, -1]), perm=[0, 2, 1, 3]), axis=1
    )
    sides = net.op("Reshape", net.op("Conv", bins, np.arange(16.0).reshape(1, 16, 1, 1)), [1, 4, -1])
    boxes = net.op("Concat", net.op("Mul", sides, net.weights(320)), net.op("Sigmoid", classes), axis=1)
    found = kinds(checked(net.save(path, boxes), ("Mul", "Concat", "Split", "Sigmoid")))
    assert found == {"Conv": 5, "Gather": 1, "Reduce": 1, "Add": 1, "Multiply": 1}


@pytest.mark.parametrize(
    ("op_type", "operands"), [("Exp", []), ("Pow", [2.0]), ("LogSoftmax", []), ("Div", ["input"])]
)
def test_a_steep_function_after_the_last_layer_runs_on_the_cpu(path, op_type, operands):
    net = Net()
    x = net.op("Sigmoid", net.conv(net.input(1, 3, 4, 4), 3))
    assert kinds(checked(net.save(path, net.op(op_type, x, *operands)), (op_type,))) == {"Conv": 1}


def test_suppression_has_outputs_of_unknown_size_and_reads_an_original_input(path):
    net = Net()
    boxes, scores = net.op("Split", heads(net, 5), [4, 1], axis=1, outputs=2)
    boxes = net.op(
        "Mul", net.op("Transpose", boxes, perm=[0, 2, 1]), net.op("Abs", net.input(1, 4, name="size"))
    )
    kept = net.op("NonMaxSuppression", boxes, scores, [5], [0.5])
    chosen = net.op("Gather", boxes, net.op("Gather", kept, 2, axis=1), axis=1)
    host_ops = ("Concat", "Split", "Transpose", "Abs", "Mul", "NonMaxSuppression", "Gather")
    model = checked(net.save(path, kept, chosen), host_ops)
    assert len(model.outputs) == 2 and kinds(model) == {"Conv": 3}


def test_a_constant_output(path):
    net = Net()
    checked(net.save(path, net.conv(net.input(1, 3, 4, 4), 4), net.op("Neg", net.weights(3, 4))))


def test_a_tail_that_nothing_can_run_is_refused_when_importing(path):
    net = Net()
    net.save(path, net.op("Plugin", net.conv(net.input(1, 3, 4, 4), 4), domain="com.example"))
    with pytest.raises(InputError, match="neither the accelerator nor the CPU.*Plugin"):
        import_onnx(path, {})


def test_a_model_that_is_all_tail_is_refused(path):
    net = Net()
    with pytest.raises(InputError, match="Erf"):
        import_onnx(net.save(path, net.op("Erf", net.input(1, 10))), {})
