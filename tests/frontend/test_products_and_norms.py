"""Products of two tensors, softmax and normalization, in their spellings and at their limits."""

import numpy as np
import pytest
from frontend_checks import accurate, checked, kinds
from onnx_models import Net, linear, self_attention, to_tokens

from accelc.compiler.float_model import FloatModel
from accelc.compiler.frontend.importer import import_programs
from accelc.golden.graph import Constant, Layer, MatMul, Reduce
from accelc.golden.widths import MAX_PRODUCT_TERMS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def tokens(net, channels=12):
    return to_tokens(net, net.conv(net.input(1, 3, 4, 5), channels, 3))


def mean(op, x):
    return op("ReduceMean", x, [-1])


def centred(op, x):
    return op("Sub", x, mean(op, x))


def plus_epsilon(op, x):
    return op("Add", x, 1e-5)


NORMS = {
    "layer": lambda op, x: op("LayerNormalization", x, np.ones(12)),
    "layer, divided": lambda op, x: op(
        "Div", d := centred(op, x), op("Sqrt", plus_epsilon(op, mean(op, op("Pow", d, 2.0))))
    ),
    "layer, multiplied": lambda op, x: op(
        "Mul", op("Reciprocal", op("Sqrt", plus_epsilon(op, mean(op, op("Mul", d := centred(op, x), d))))), d
    ),
    "layer, summed": lambda op, x: op(
        "Mul",
        d := centred(op, x),
        op("Pow", plus_epsilon(op, op("Div", op("ReduceSumSquare", d, [2]), 11.0)), -0.5),
    ),
    "layer, as a batch": lambda op, x: op(
        "Reshape",
        op(
            "BatchNormalization",
            *(y := op("Reshape", x, [1, 20, 12, 1]), np.ones(20), np.zeros(20)),
            op("Reshape", middle := op("ReduceMean", y, [0, 2, 3]), [20]),
            op("Div", op("ReduceSumSquare", op("Sub", y, middle), [0, 2, 3], keepdims=0), 12.0),
        ),
        [1, 20, 12],
    ),
    "rms": lambda op, x: op("RMSNormalization", x, np.ones(12)),
    "rms, spelled": lambda op, x: op(
        "Mul", x, op("Div", 1.0, op("Sqrt", plus_epsilon(op, mean(op, op("Pow", x, 2.0)))))
    ),
    "l2": lambda op, x: op("LpNormalization", x),
    "l2, clipped": lambda op, x: op(
        "Div", x, op("Expand", op("Clip", op("ReduceL2", x, [2]), 1e-12), op("Shape", x))
    ),
    "l2, at least": lambda op, x: op(
        "Div", x, op("Sqrt", op("Max", op("ReduceSum", op("Mul", x, x), [2]), 0.5))
    ),
}


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("spelling", NORMS)
def test_a_normalization_never_stores_a_square_or_a_variance(path, spelling, is_last):
    net = Net(opset=23)
    x = NORMS[spelling](net.op, tokens(net))
    model = accurate(net.save(path, x if is_last else linear(net, x, 8)))
    (total,) = (op for op in model.graph.ops if isinstance(op, Reduce))
    assert (total.kind, total.activation.name, total.activation.parameters[0]) == ("squares", "power", -0.5)
    assert kinds(model).keys() <= {"Conv", "Add", "Reduce", "Multiply"} and kinds(model)["Multiply"] == 1


@pytest.mark.parametrize("groups", [1, 3, 12])
def test_a_group_normalization_that_is_spelled_as_instances(path, groups):
    net = Net()
    x = net.op("Reshape", net.conv(net.input(1, 3, 20, 24), 12, 3), [0, groups, -1])
    x = net.op("InstanceNormalization", x, np.ones(groups), np.zeros(groups))
    x = net.op("Mul", net.op("Reshape", x, [1, 12, 20, 24]), net.weights(12, 1, 1))
    accurate(net.save(path, net.conv(x, 8, 3)))


SOFTMAXES = {
    "bare": lambda op, x, axis: op("Div", e := op("Exp", x), op("ReduceSum", e, axes=[axis])),
    "lowered": lambda op, x, axis: op(
        "Mul",
        e := op("Exp", op("Sub", x, op("ReduceMax", x, axes=[axis]))),
        op("Reciprocal", op("Unsqueeze", op("ReduceSum", e, axes=[axis], keepdims=0), axes=[axis])),
    ),
    "old": lambda op, x, axis: op("Softmax", x, axis=axis),
}


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("spelling", SOFTMAXES)
def test_a_softmax_subtracts_its_largest_score_once(path, spelling, axis):
    net = Net(opset=11)
    x = SOFTMAXES[spelling](net.op, net.op("Mul", tokens(net), 8.0), axis)
    model = accurate(net.save(path, net.op("MatMul", x, net.weights(12, 8))))
    assert [op.activation.name for op in model.graph.ops if type(op).__name__ == "Add"] == ["exp"]


@pytest.mark.parametrize("low", [-np.inf, -1e4, np.finfo("f").min])
@pytest.mark.parametrize("spelling", ["added", "filled", "guarded"])
def test_a_mask_of_any_depth_leaves_the_scores_their_precision(path, spelling, low):
    net = Net()
    x, keep = tokens(net), np.tri(20, dtype=bool)
    scores = net.op("MatMul", x, net.op("Transpose", linear(net, x, 12), perm=[0, 2, 1]))
    if spelling == "filled":
        weights = net.op("Softmax", net.op("Where", keep, scores, np.float32(low)))
    else:
        weights = net.op("Softmax", net.op("Add", scores, np.where(keep, 0, low).astype("f")))
    if spelling == "guarded":
        weights = net.op("Where", net.op("IsNaN", weights), 0.0, weights)
    model = accurate(net.save(path, net.op("MatMul", weights, x)))
    assert sorted(op.values.min() for op in model.graph.ops if isinstance(op, Constant)) == [-32, 0]


KEEP = np.tri(20, dtype=bool)
CAUSAL = np.where(KEEP, 0, -np.inf)
GRADED = -100.0 * np.abs(np.subtract.outer(range(20), range(20)))
MASKINGS = {
    "added": lambda op, scores: op("Add", CAUSAL, scores),
    "filled": lambda op, scores: op("Where", ~KEEP, np.float32(-1e9), scores),
    "before a large bias": lambda op, scores: op("Add", op("Add", scores, CAUSAL), -200.0 * KEEP),
    "twice, with more axes": lambda op, scores: op(
        "Reshape", op("Add", op("Add", scores, CAUSAL[None, None]), CAUSAL.T), [1, 20, 20]
    ),
    "graded": lambda op, scores: op("Add", scores, GRADED),
    "shallow": lambda op, scores: op("Add", scores, np.where(KEEP, -999.0, -1001.0)),
}


@pytest.mark.parametrize("masking", MASKINGS)
def test_a_masked_score_counts_for_nothing_however_high_it_is(path, masking):
    net = Net()
    scores = net.op("Mul", tokens(net, 20), 100.0)
    weights = net.op("Softmax", MASKINGS[masking](net.op, scores))
    checked(net.save(path, net.op("MatMul", weights, net.weights(20, 8))))


def test_causal_attention_with_widely_spread_scores(path):
    net = Net(opset=23)
    x = tokens(net)
    heads = {"q_num_heads": 1, "kv_num_heads": 1}
    checked(net.save(path, net.op("Attention", x, linear(net, x, 12), x, is_causal=1, scale=100.0, **heads)))


def test_a_last_softmax_takes_its_mask_to_the_cpu(path):
    net = Net()
    scores = net.op("Mul", tokens(net, 20), 100.0)
    checked(net.save(path, net.op("Softmax", net.op("Add", scores, CAUSAL))), ("Add", "Softmax"))


@pytest.mark.parametrize("low", [-np.inf, -1e9])
def test_a_mask_that_leaves_a_query_no_key_is_applied_on_the_cpu(path, low):
    net = Net()
    mask = np.where(np.tri(20, k=-1), 0, low)
    programs = import_programs(net.save(path, self_attention(net, tokens(net), 2, 8, mask)))
    assert len(programs) == 2 and "Softmax" in programs[1].host_ops


@pytest.mark.parametrize("low", [-np.inf, -1e9])
def test_a_mask_that_is_scaled_with_the_scores_goes_to_the_cpu_with_its_softmax(path, low):
    net = Net()
    scores = net.op("Div", net.op("Add", tokens(net), np.where(np.arange(12) < 9, 0, low)), 4.0)
    programs = import_programs(net.save(path, linear(net, net.op("Softmax", scores), 8)))
    assert [program.host_ops for program in programs] == [(), ("Add", "Div", "Softmax")]


@pytest.mark.parametrize("p", [1, 2])
def test_a_vector_of_zeros_leaves_the_others_their_precision(path, p):
    net = Net()
    x = net.op("Relu", net.conv(net.input(1, 3, 6, 6), 2, 3))
    accurate(net.save(path, net.conv(net.op("LpNormalization", x, axis=1, p=p), 4)), least_db=30)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 3, 5, 9), (2, 3, 9, 4)),
        ((2, 1, 5, 9), (3, 9, 4)),
        ((5, 9), (3, 9, 17)),
        ((3, 5, 9), (9,)),
        ((9,), (2, 9, 4)),
        ((2, 3, MAX_PRODUCT_TERMS + 9), (2, MAX_PRODUCT_TERMS + 9, 2)),
        ((2, 9000, 8), (2, 8, 3)),
    ],
)
def test_a_product_of_two_inputs(path, left, right):
    net = Net()
    model = accurate(net.save(path, net.op("MatMul", net.input(*left), net.input(*right))))
    shapes = model.graph.shapes
    products = [shapes[op.sources[0]] for op in model.graph.ops if isinstance(op, MatMul)]
    assert products and all(shape.channels <= MAX_PRODUCT_TERMS for shape in products)


@pytest.mark.parametrize(
    ("equation", "shapes", "products"),
    [
        ("bhid,bhjd->bhij", [(1, 2, 5, 8), (1, 2, 7, 8)], 560),
        ("b h d n, b h e n -> b h d e", [(1, 2, 5, 8), (1, 2, 7, 8)], 560),
        ("...ij,...jk", [(2, 1, 5, 8), (1, 3, 8, 4)], 960),
        ("bmchw,bnmc->bmhwn", [(1, 2, 8, 3, 4), (1, 5, 2, 8)], 960),
        ("ijx,jk->ki", [(3, 4, 2), (4, 5)], 120),
        ("ij,kj->ijk", [(3, 4), (5, 4)], 0),
    ],
)
@pytest.mark.parametrize("constant", [False, True])
def test_einsum(path, equation, shapes, products, constant):
    net = Net()
    second = net.weights(*shapes[1]) if constant else net.input(*shapes[1])
    model = accurate(net.save(path, net.op("Einsum", net.input(*shapes[0]), second, equation=equation)))
    assert model.gop == 2 * products / 1e9


def test_more_squares_than_an_accumulator_holds(path):
    net = Net()
    x = net.op("LpNormalization", net.conv(net.input(1, 3, 2, 2), MAX_PRODUCT_TERMS + 100), axis=1)
    model = accurate(net.save(path, x))
    terms = [model.graph.shapes[op.sources[0]].channels for op in model.graph.ops if isinstance(op, Reduce)]
    assert sorted(terms) == [2, 100, MAX_PRODUCT_TERMS]


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div"])
@pytest.mark.parametrize("axes", [[1], [2], [3], [1, 2], [1, 3], [2, 3], [1, 2, 3]])
def test_a_second_operand_broadcasts_without_being_copied(path, op_type, axes):
    net = Net()
    x = net.op("Sigmoid", net.conv(net.input(1, 3, 5, 6), 12))
    model = checked(net.save(path, net.conv(net.op(op_type, x, net.op("ReduceMean", x, axes)), 4)))
    assert all(isinstance(op, Layer) for op in model.graph.ops)
    assert sum(op.shape == (12, 5, 6) for op in model.graph.ops) == 2


def test_channels_that_alignment_adds_stay_finite_under_a_reciprocal(path):
    net = Net()
    x = net.op("Sigmoid", net.conv(net.input(1, 3, 4, 4), 5))
    accurate(
        net.save(path, net.conv(net.op("Concat", net.op("Reciprocal", x), net.op("Log", x), x, axis=1), 4))
    )


@pytest.mark.parametrize(("shape", "is_last"), [((1, 3, 8, 3), True), ((1, 8, 8, 3), False)])
def test_the_float_model_lays_out_an_input_as_the_importer_does(path, shape, is_last):
    net = Net()
    x = net.input(*shape)
    net.save(path, net.conv(net.op("Transpose", x, perm=[0, 3, 1, 2]) if is_last else x, 4))
    assert FloatModel(path, {}).ports[0].channels_last == checked(path).inputs[0].channels_last == is_last
