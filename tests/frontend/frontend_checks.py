"""Runs an imported model the way a build does, and checks what the passes promise."""

from collections import Counter

import numpy as np
from onnx_models import run_onnxruntime

from accelc.compiler.frontend.importer import import_onnx
from accelc.compiler.frontend.passes import PASSES
from accelc.compiler.frontend.tail import run_tail
from accelc.compiler.quantize import quantize
from accelc.compiler.quantize.trial import Sqnr
from accelc.golden.graph import Concat, Depthwise, Slice
from accelc.golden.model import evaluate, to_real, to_words
from accelc.golden.reference import evaluate_float
from accelc.golden.widths import BLOCK, MAX_DEPTHWISE_TAPS


def prepare(path, input_shapes=None):
    return after_passes(import_onnx(path, input_shapes or {}))


def after_passes(model):
    for _, rewrite in PASSES:
        model = rewrite(model)
    assert_schedulable(model.graph)
    return model


def assert_schedulable(graph):
    shapes = dict(graph.inputs)
    for op in graph.ops:
        assert op.name not in shapes
        sources = [shapes[name] for name in op.sources]
        shapes[op.name] = op.shape
        if isinstance(op, Concat):
            assert all(shape.channels % BLOCK == 0 for shape in sources[:-1])
            assert sum(shape.channels for shape in sources) == op.shape.channels
        if isinstance(op, Slice):
            assert op.start % BLOCK == 0 and op.start + op.shape.channels <= sources[0].channels
        if isinstance(op, Depthwise):
            assert op.weights[0].size <= MAX_DEPTHWISE_TAPS
    read = {name for op in graph.ops for name in op.sources}
    assert len(set(graph.outputs)) == len(graph.outputs)
    assert set(graph.outputs) <= {op.name for op in graph.ops} <= read | set(graph.outputs)


def kinds(model):
    return Counter(type(op).__name__ for op in model.graph.ops)


def random_feeds(model, seed=0):
    rng = np.random.default_rng(seed)
    return {port.name: rng.uniform(-1, 1, port.shape).astype("f") for port in model.inputs}


def graph_inputs(model, feeds):
    return {port.tensor: port.to_tensor(np.asarray(feeds[port.name], "f")) for port in model.inputs}


def finish(model, tensors, feeds):
    outputs = {port.name: port.from_tensor(tensors[port.tensor]) for port in model.outputs}
    return run_tail(model.tail, feeds | outputs) if model.tail else outputs


def run_float(model, feeds):
    return finish(model, evaluate_float(model.graph, graph_inputs(model, feeds)), feeds)


def run_golden(model, feeds, calibration):
    graph = quantize(model.graph, [graph_inputs(model, sample) for sample in calibration])
    bits = graph.fraction_bits
    words = {name: to_words(values, bits[name])[0] for name, values in graph_inputs(model, feeds).items()}
    tensors = evaluate(graph, words).tensors
    return finish(model, {name: to_real(tensors[name], bits[name]) for name in graph.outputs}, feeds)


def sqnr_db(expected, found):
    ratio = Sqnr()
    ratio.add(expected, found)
    return ratio.db


def assert_close(actual, expected, tolerance=1e-4):
    """The tolerance is a share of each output's largest value, or of 1."""
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name].shape == values.shape
        values = values.astype("d")
        reach = max(1, np.abs(values[np.isfinite(values)]).max(initial=0))
        np.testing.assert_allclose(actual[name].astype("d"), values, 0, tolerance * reach, err_msg=name)


def checked(path, host_ops=(), input_shapes=None):
    """The model after all passes, once it has matched onnxruntime before and after them."""
    model = prepare(path, input_shapes)
    assert model.host_ops == host_ops, model.host_reasons
    feeds = random_feeds(model)
    expected = run_onnxruntime(path, feeds)
    assert model.output_names == tuple(expected)
    assert_close(run_float(import_onnx(path, input_shapes or {}), feeds), expected)
    assert_close(run_float(model, feeds), expected)
    return model


def accurate(path, least_db=45):
    """As `checked`, and golden must be close to onnxruntime too, on an input that calibration did not see."""
    model = checked(path)
    feeds, *calibration = (random_feeds(model, seed) for seed in range(4))
    found = run_golden(model, feeds, calibration)
    for name, expected in run_onnxruntime(path, feeds).items():
        assert sqnr_db(expected, found[name]) >= least_db
    return model
