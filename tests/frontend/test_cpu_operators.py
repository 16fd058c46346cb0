"""Where the importer cuts a model that has operators for the CPU before its last layer."""

import numpy as np
import onnx
import pytest
from frontend_checks import after_passes, assert_close, kinds
from onnx_models import Net, run_onnxruntime

from accelc.compiler.chain import finish_in_float
from accelc.compiler.frontend.importer import import_onnx, import_programs
from accelc.compiler.host_cost import measure_host
from accelc.compiler.inputs.samples import Sample
from accelc.compiler.interface import Interface
from accelc.errors import InputError


@pytest.fixture
def cut(tmp_path):
    def programs(net, *outputs):
        """The programs, once they have matched onnxruntime in float."""
        path = net.save(tmp_path / "model.onnx", *outputs)
        found = [after_passes(model) for model in import_programs(path)]
        rng = np.random.default_rng(0)
        feeds = {
            port.name: rng.uniform(-1, 1, port.shape).astype("f") for port in Interface.of(found[0]).inputs
        }
        sample = Sample("random", feeds)
        assert {cost.op_type for cost in measure_host(found, sample)} == set(sum(host_ops(found), ()))
        for model in found:
            interface = Interface.of(model)
            sample = finish_in_float(interface, model.graph, interface.begin(sample))
        assert_close(sample.inputs, run_onnxruntime(path, feeds))
        return found

    return programs


def host_ops(programs):
    return [model.host_ops for model in programs]


def lrn(net, x):
    return net.op("LRN", x, size=3, alpha=0.5)


def stem(net, side=8):
    return net.op("Relu", net.conv(net.input(1, 3, side, side), 8, 3))


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("LRN", [], {"size": 3}),
        ("Hardmax", [], {"axis": 1}),
        ("Pow", [np.arange(1.0, 9)], {}),
        ("Erf", [], {}),
        ("Resize", ["", [1.0, 1, 2, 2]], {"mode": "cubic"}),
        ("Gelu", [], {"domain": "com.microsoft"}),
    ],
)
def test_an_operator_in_the_middle_runs_between_two_programs(cut, op_type, operands, attributes):
    net = Net()
    x = net.op("Relu", net.op(op_type, stem(net), *operands, **attributes))
    programs = cut(net, net.op("Conv", x, net.weights(4, 8, 3, 3)))
    assert host_ops(programs) == [(), (op_type,)] and all(kinds(model)["Conv"] == 1 for model in programs)
    assert op_type in programs[1].host_reasons[0]


def test_an_operator_before_the_first_layer_needs_no_second_program(cut):
    net = Net()
    x = net.input(1, 3, 8, 8)
    first = net.op("Sin", net.op("Mul", x, 3.0))
    programs = cut(net, net.op("Add", net.conv(first, 3, 3), x), first)
    assert host_ops(programs) == [("Mul", "Sin")] and programs[0].tail is None


def test_parallel_branches_share_their_programs(cut):
    net = Net()
    x = stem(net)
    short = net.conv(lrn(net, x), 8)
    long = net.conv(net.op("Erf", net.op("Relu", net.op("Softmax", net.conv(x, 8), axis=1))), 8)
    programs = cut(net, net.op("Concat", short, long, net.conv(x, 8), axis=1))
    assert [kinds(model)["Conv"] for model in programs] == [3, 2]
    assert set(programs[1].host_ops) == {"LRN", "Softmax", "Relu", "Erf"}


def test_values_skip_programs(cut):
    net = Net()
    image = net.input(1, 8, 4, 4)
    first = net.conv(image, 8, 3)
    normalized = lrn(net, first)
    last = net.conv(lrn(net, net.conv(normalized, 8, 3)), 8, 3)
    programs = cut(net, net.op("Sum", last, first, normalized, image), first)
    assert host_ops(programs) == [(), ("LRN",), ("LRN",)] and programs[-1].tail is None
    assert not any(port.channels_last for model in programs for port in model.inputs if port.name != image)


def test_a_tail_follows_the_last_program(cut):
    net = Net()
    x = stem(net)
    y = net.op("Softmax", net.conv(lrn(net, x), 8, 3), axis=1)
    assert host_ops(cut(net, net.op("Mul", x, y))) == [(), ("LRN", "Softmax", "Mul")]


def test_channels_last_values_keep_their_layout(cut):
    def layer(x):
        return net.op(
            "Transpose", net.conv(net.op("Transpose", x, perm=[0, 3, 1, 2]), 8, 3), perm=[0, 2, 3, 1]
        )

    net = Net()
    x = layer(net.input(1, 16, 16, 3))
    programs = cut(net, net.op("Add", layer(net.op("Erf", x)), x))
    assert host_ops(programs) == [(), ("Erf",)] and kinds(programs[1]) == {"Conv": 1, "Add": 1}


def test_integers_and_sequences_stay_on_the_cpu(cut):
    net = Net()
    x = stem(net)
    mask = net.op("Greater", x, 0.5)
    pieces = net.op("SplitToSequence", net.op("Where", mask, x, 0.25), axis=1)
    y = net.op("Reshape", net.op("ConcatFromSequence", pieces, axis=2), [1, 1, 64, 8])
    y = net.op("Conv", y, net.weights(4, 1, 3, 3))
    counted = net.op("Cast", mask, to=onnx.TensorProto.INT32)
    assert len(cut(net, y, counted, net.op("SequenceAt", pieces, 1))) == 2


def test_a_layer_whose_input_lies_badly_stays_on_the_accelerator(cut):
    net = Net()
    programs = cut(net, net.conv(net.op("Reshape", stem(net, 96), [1, 6, 128, 96]), 4, 3))
    assert host_ops(programs) == [(), ()] and "the CPU lays out its input" in programs[1].host_reasons[0]
    net = Net()
    x = net.op("Reshape", net.op("Relu", net.input(1, 8, 96, 96)), [1, 6, 128, 96])
    assert host_ops(cut(net, net.conv(x, 4, 3))) == [("Relu", "Reshape")]


def test_a_large_product_that_the_accelerator_lacks_runs_on_the_cpu(cut):
    net = Net()
    x = net.op("Reshape", stem(net), [8, 8, 8])
    assert host_ops(cut(net, net.op("Einsum", x, x, equation="iij,jkl->ikl"))) == [("Einsum",)]


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_get_as_few_programs_as_their_longest_chain_needs(cut, seed):
    net = Net(seed)
    # For each value: the programs that it needs, and whether the CPU has worked since the last layer.
    depths = {net.input(1, 8, 4, 4): (0, True)}
    for step in range(14):
        x, other = (net.pick(*list(depths)[-4:]) for _ in range(2))
        programs, waits = depths[x]
        match "conv" if step == 13 else net.pick("conv", "conv", "cpu", "cpu", "add", "tanh"):
            case "conv":
                depths[net.conv(x, 8, 3)] = programs + waits, False
            case "cpu":
                depths[net.op(net.pick("Sin", "Erf"), x)] = programs, True
            case "add":
                depths[net.op("Add", x, other)] = max(depths[x], depths[other])
            case "tanh":
                depths[net.op("Tanh", x)] = depths[x]
    outputs = list(depths)[-3:]
    assert len(cut(net, *outputs)) == max(depths[name][0] for name in outputs)


def test_a_caller_that_needs_one_graph_is_told(tmp_path):
    net = Net()
    with pytest.raises(InputError, match="needs 2 accelerator programs .LRN"):
        import_onnx(net.save(tmp_path / "model.onnx", net.conv(lrn(net, stem(net)), 8)))
