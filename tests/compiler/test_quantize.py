from dataclasses import replace

import numpy as np
import pytest
from attention_graphs import Sketch, random_attention_graph

from accelc.compiler.quantize import quantize
from accelc.errors import InputError
from accelc.golden.graph import (
    Activation,
    Add,
    Axis,
    Concat,
    Conv,
    Depthwise,
    Graph,
    Layer,
    MaxPool,
    Multiply,
    Shape,
    Slice,
    Upsample,
    Warp,
    Window,
    WinogradConv,
)
from accelc.golden.model import evaluate, to_real, to_words
from accelc.golden.reference import evaluate_float

SAME = Window(Axis(3, pad=1), Axis(3, pad=1))
RELU, RELU6 = Activation("clip", (0, np.inf)), Activation("clip", (0, 6))
ACTIVATIONS = [
    Activation(),
    RELU,
    RELU6,
    Activation("clip", (-1.5, 0.25)),
    Activation("clip", (-np.inf, 0)),
    Activation("leaky_relu", (0.1,)),
    Activation("leaky_relu", (-9.0,)),
    Activation("hard_sigmoid", (0.2, 0.5)),
    *map(Activation, ["sigmoid", "hard_swish", "silu", "tanh", "mish", "gelu", "gelu_tanh"]),
]


def samples(graph, rng, count, size=1.0):
    return [
        {name: size * rng.uniform(-1, 1, shape) for name, shape in graph.inputs.items()} for _ in range(count)
    ]


def sqnr(graph, quantized, sample):
    """For each tensor, in dB."""
    words = {name: to_words(sample[name], quantized.fraction_bits[name])[0] for name in graph.inputs}
    found, expected = evaluate(quantized, words).tensors, evaluate_float(graph, sample)
    errors = {name: to_real(found[name], quantized.fraction_bits[name]) - expected[name] for name in expected}
    return {
        name: 10 * np.log10(np.sum(expected[name] ** 2) / np.sum(error**2)) if error.any() else np.inf
        for name, error in errors.items()
    }


def assert_legal(quantized):
    """Every number fits its field, and no input can wrap an accumulator."""
    for op in quantized.ops:
        if not isinstance(op, Layer):
            continue
        stage, largest = quantized.stages[op.name], 1 << 34
        assert stage.pre_shift.min() >= 0 and stage.pre_shift.max() <= 31
        assert stage.post_shift.min() >= 0 and stage.post_shift.max() <= 15
        assert -1 << 23 <= stage.low <= stage.high < 1 << 23
        if stage.table is not None:
            assert stage.table.shape == (512, 2)
            assert (np.abs(stage.table) < [1 << 19, 1 << 13]).all()
        if isinstance(op, Conv | Depthwise | Add):
            sizes = np.abs(op.weights.astype(np.int64)).reshape(op.shape.channels, -1)
            assert sizes.max() <= 32767
            repeats = op.window.taps // sizes.shape[1] if isinstance(op, Depthwise) else 1
            largest = sizes.sum(axis=1) * repeats * (65536 if isinstance(op, WinogradConv) else 32768)
        if isinstance(op, Warp):
            assert op.shifts.min() >= 0 and op.shifts.max() <= 24
        assert (largest + np.abs(op.bias) < 1 << 41).all()


def random_layer(rng, name, source, shape, alike, spread):
    """`spread` is how many decades the channels' weights and biases differ by."""
    channels, height, width = shape

    def numbers(*dimensions):
        sizes = 10 ** rng.uniform(-spread, spread, dimensions[0]) * (rng.random(dimensions[0]) > 0.15)
        return (rng.normal(size=dimensions).T * sizes).T

    common = {"name": name, "shape": shape, "bias": numbers(channels) / 4, "sources": (source,)}
    common["activation"] = ACTIVATIONS[rng.integers(len(ACTIVATIONS))]
    pair = common | {"sources": (source, rng.choice(alike).item())}
    match rng.integers(7):
        case 0 | 1:
            outputs = int(rng.choice([3, 8, 17]))
            common |= {"shape": Shape(outputs, height, width), "bias": numbers(outputs)}
            return Conv(
                **common, weights=numbers(outputs, channels, 3, 3) / np.sqrt(4 * channels), window=SAME
            )
        case 2:
            return Depthwise(**common, weights=numbers(channels, 3, 3) / 2, window=SAME)
        case 3:
            return MaxPool(**common, window=SAME)
        case 4:
            return Add(**pair, weights=numbers(channels, 2))
        case 5:
            return Multiply(**pair)
    return Warp(
        **common, offsets=np.array([1, 0, 0, 0, 1, 0]) + rng.normal(0, 0.2, 6), clamp=rng.random() < 0.5
    )


def random_graph(rng, spread):
    shapes, ops = {"x": Shape(8, 5, 7)}, []
    for name in "abcdef":
        source = rng.choice(list(shapes)[-2:]).item()
        channels, height, width = shape = shapes[source]
        alike = [other for other in shapes if shapes[other] == shape]
        views = [
            Concat(name=name, sources=(source, alike[0]), shape=Shape(2 * channels, height, width)),
            Slice(name=name, sources=(source,), shape=Shape(2, height, width), start=channels - 2),
            Upsample(name=name, sources=(source,), shape=Shape(channels, 2 * height, width)),
        ]
        ops.append(
            views[rng.integers(3)]
            if rng.random() < 0.2
            else random_layer(rng, name, source, shape, alike, spread)
        )
        shapes[name] = ops[-1].shape
    return Graph({"x": shapes["x"]}, tuple(ops), ("f",))


def some_convs(graph, rng):
    return frozenset(op.name for op in graph.ops if isinstance(op, Conv) and rng.random() < 0.5)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_stay_close_on_unseen_inputs(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, spread=0.3)
    winograd = some_convs(graph, rng)
    quantized = quantize(graph, samples(graph, rng, 16), winograd)
    assert_legal(quantized)
    assert [(op.name, op.shape) for op in quantized.ops] == [(op.name, op.shape) for op in graph.ops]
    assert {op.name for op in quantized.ops if isinstance(op, WinogradConv)} == winograd
    assert min(sqnr(graph, quantized, *samples(graph, rng, 1)).values()) > 40


@pytest.mark.parametrize("seed", range(100))
def test_wild_scales_still_give_legal_numbers(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, spread=4)
    size = rng.choice([0, 1e-20, 1e-3, 1])
    assert_legal(quantize(graph, samples(graph, rng, int(rng.integers(1, 5)), size), some_convs(graph, rng)))


def pointwise(activation, gains, bias=0.0):
    shape = Shape(len(gains), 40, 50)
    weights, biases = np.reshape(gains, (-1, 1, 1)), np.full(len(gains), bias)
    op = Depthwise(name="y", sources=("x",), shape=shape, weights=weights, bias=biases, activation=activation)
    return Graph({"x": shape}, (op,), ("y",))


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
@pytest.mark.parametrize("gain", [1e-3, 1, 10, 100])
def test_every_activation_at_every_scale(activation, gain):
    graph, rng = pointwise(activation, [gain, gain / 2]), np.random.default_rng(0)
    quantized = quantize(graph, samples(graph, rng, 8))
    assert_legal(quantized)
    assert sqnr(graph, quantized, *samples(graph, rng, 1))["y"] > 60


@pytest.mark.parametrize("activation", [Activation(), RELU, RELU6, Activation("leaky_relu", (0.1,))], ids=str)
def test_piecewise_linear_activations_only_round(activation):
    graph, rng = pointwise(activation, [16.0, 0.5]), np.random.default_rng(0)
    quantized = quantize(graph, samples(graph, rng, 8))
    bits = quantized.fraction_bits
    words = to_words(samples(graph, rng, 1)[0]["x"], bits["x"])[0]
    exact = evaluate_float(graph, {"x": to_real(words, bits["x"]).astype(float)})["y"]
    steps = evaluate(quantized, {"x": words}).tensors["y"] - np.ldexp(exact, bits["y"][:, None, None])
    assert np.abs(steps).max() <= (1.5 if activation.name == "leaky_relu" else 0.5)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_huge_and_tiny_ranges(size):
    graph, rng = pointwise(RELU, [3.0, 0.0], bias=size), np.random.default_rng(0)
    quantized = quantize(graph, samples(graph, rng, 8, size))
    assert sqnr(graph, quantized, *samples(graph, rng, 1, size))["y"] > 70


def test_a_quiet_channel_keeps_its_precision_if_a_reader_amplifies_it():
    graph, rng = pointwise(Activation(), [1.0, 1.0, 1e-6]), np.random.default_rng(0)
    restore = replace(graph.ops[0], name="z", sources=("y",), weights=np.reshape([1, 1, 1e6], (3, 1, 1)))
    graph = Graph(graph.inputs, (*graph.ops, restore), ("z",))
    assert sqnr(graph, quantize(graph, samples(graph, rng, 8)), *samples(graph, rng, 1))["z"] > 70


def test_a_channel_that_was_silent_in_calibration_can_wake():
    graph, rng = pointwise(RELU, [1.0, 1.0, 1.0]), np.random.default_rng(0)
    calibration = samples(graph, rng, 8)
    for sample in calibration:
        sample["x"][0] = 0
    assert sqnr(graph, quantize(graph, calibration), *samples(graph, rng, 1))["y"] > 70


@pytest.mark.parametrize("side", [7, 52, 211, 640])
def test_a_mean_of_many_pixels_keeps_its_scale(side):
    window, weights = Window(Axis(side), Axis(side)), np.full((2, 1, 1), side**-2.0)
    mean = Depthwise(
        name="y", sources=("x",), shape=Shape(2, 1, 1), weights=weights, bias=np.zeros(2), window=window
    )
    graph = Graph({"x": Shape(2, side, side)}, (mean,), ("y",))
    flat = [{"x": np.full((2, side, side), level)} for level in (-1, -0.5, 0.5, 1, 0.875)]
    quantized = quantize(graph, flat[:-1])
    assert_legal(quantized)
    assert sqnr(graph, quantized, flat[-1])["y"] > 76


@pytest.mark.parametrize("motion", [1e-9, 0.3])
def test_a_warp_that_a_tensor_steers(motion):
    shape, rng = Shape(4, 9, 11), np.random.default_rng(0)
    warp = Warp(
        name="y", sources=("x", "t"), shape=shape, bias=np.zeros(4), offsets=np.array([1.0, 0, 0, 0, 1, 0])
    )
    graph = Graph({"x": shape, "t": Shape(6, 1, 1)}, (warp,), ("y",))
    *calibration, unseen = ({"x": s["x"], "t": motion * s["t"]} for s in samples(graph, rng, 17))
    quantized = quantize(graph, calibration)
    assert_legal(quantized)
    assert sqnr(graph, quantized, unseen)["y"] > 60
    with pytest.raises(InputError, match="can sample"):
        quantize(graph, samples(graph, rng, 4, 1e6))


def test_layers_with_one_activation_share_a_table():
    graph, rng = pointwise(Activation("hard_swish"), [8.0]), np.random.default_rng(0)
    second = replace(graph.ops[0], name="z", sources=("y",), weights=np.full((1, 1, 1), 3.0))
    graph = Graph(graph.inputs, (*graph.ops, second), ("z",))
    stages = quantize(graph, samples(graph, rng, 4)).stages
    np.testing.assert_array_equal(stages["y"].table, stages["z"].table)


def test_overflow_in_calibration_names_the_layer():
    graph = pointwise(Activation(), [1e30])
    with pytest.raises(InputError, match="'y' is NaN or infinite"):
        quantize(graph, samples(graph, np.random.default_rng(0), 2, 1e30))


@pytest.mark.parametrize("seed", range(40))
def test_graphs_with_attention_are_legal_and_accurate(seed):
    graph, rng = random_attention_graph(seed), np.random.default_rng(seed)
    quantized = quantize(graph, samples(graph, rng, 8))
    assert_legal(quantized)
    assert min(sqnr(graph, quantized, samples(graph, rng, 1)[0]).values()) > 38


@pytest.mark.parametrize("sharpness", [0.1, 1, 8])
def test_attention_over_many_tokens_is_accurate_whether_flat_or_peaked(sharpness):
    sketch = Sketch(np.random.default_rng(0), (64, 20, 20))
    graph = sketch.graph(sketch.attention("x", 2, 32, sharpness))
    quantized = quantize(graph, samples(graph, sketch.rng, 4))
    found = sqnr(graph, quantized, samples(graph, sketch.rng, 1)[0])
    assert min(found.values()) > 38
    assert found[graph.outputs[0]] > 48


def test_layer_norm_serves_pixels_much_quieter_than_the_rest():
    sketch = Sketch(np.random.default_rng(0), (96, 1, 64))
    graph, loudness = sketch.graph(sketch.layer_norm("x")), np.geomspace(0.02, 1, 64)
    *calibration, unseen = ({"x": each["x"] * loudness} for each in samples(graph, sketch.rng, 5))
    assert sqnr(graph, quantize(graph, calibration), unseen)[graph.outputs[0]] > 42


@pytest.mark.parametrize(
    ("activation", "low", "high"),
    [
        (Activation("exp"), -3, 2),
        (Activation("exp"), 20, 24),
        (Activation("log"), 0.01, 50),
        (Activation("power", (0.5, 1, -np.inf)), 0, 900),
        (Activation("power", (-1, 3, -np.inf)), 0.05, 1),
        (Activation("power", (-1, 1, -np.inf)), -700, -20),
        (Activation("power", (3, 1, -np.inf)), -2, 2),
    ],
)
def test_steep_activations_are_accurate(activation, low, high):
    sketch = Sketch(np.random.default_rng(0), (8, 16, 16))
    name = sketch.mix("x", np.eye(8) * (high - low) / 2, bias=(high + low) / 2, activation=activation)
    graph = sketch.graph(name)
    quantized = quantize(graph, samples(graph, sketch.rng, 4))
    assert_legal(quantized)
    assert sqnr(graph, quantized, samples(graph, sketch.rng, 1)[0])[name] > 55


def test_a_softmax_that_calibration_saw_flat_can_peak():
    sketch = Sketch(np.random.default_rng(0), (200, 1, 16))
    graph, rng = sketch.graph(sketch.softmax("x")), sketch.rng
    flat = [{"x": rng.uniform(7, 8, (200, 1, 16))} for _ in range(4)]
    peaked = {"x": 8 * np.eye(200, 16)[:, None] - 1}
    assert sqnr(graph, quantize(graph, flat), peaked)[graph.outputs[0]] > 35
