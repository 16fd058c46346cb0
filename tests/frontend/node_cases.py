"""Runs ONNX's own node tests through the frontend. `python node_cases.py` prints the table in the docs."""

import tempfile
import warnings
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from frontend_checks import assert_close, prepare, run_float, run_golden, sqnr_db
from onnx import numpy_helper

from accelc.compiler.frontend import operator_table
from accelc.compiler.frontend.operators import OPERATORS
from accelc.compiling import USABLE_SQNR_DB
from accelc.errors import InputError

OUTCOMES = ("accelerator", "CPU", "refused")
# These also run with every input left as an input.
VARIADIC = ("Add", "Sub", "Mul", "Sum", "Max", "Min", "Concat", "Div", "MatMul", "Gemm", "Einsum")
# Steps of 1 on top of 10,000.
TOO_COARSE = ("test_softmax_large_number", "test_logsoftmax_large_number")


@cache
def cases():
    """The single-node cases of the operators that have a converter."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loaded = load_model_tests(kind="node")
    return [case for case in loaded if len(case.model.graph.node) == 1 and operator_of(case) in OPERATORS]


def operator_of(case):
    return case.model.graph.node[0].op_type


def by_name(declared, values):
    arrays = [
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value for value in values
    ]
    return {value.name: array for value, array in zip(declared, arrays, strict=True)}


def outcome(case, folder, variables=1):
    """Where the case runs, with all inputs but the first `variables` made constant. It must be right."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds, expected = map(by_name, (model.graph.input, model.graph.output), case.data_sets[0])
    for name in list(feeds)[variables:]:
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(feeds.pop(name)), name))
    onnx.save(model, folder / "case.onnx")
    try:
        imported = prepare(folder / "case.onnx")
    except InputError as error:
        return "refused", str(error)
    is_half = any(array.dtype.itemsize < 4 for array in expected.values())
    assert_close(run_float(imported, feeds), expected, 1e-2 if is_half else 1e-4)
    if all(np.isfinite(array.astype("f")).all() for array in feeds.values()):
        found = run_golden(imported, feeds, [feeds])
        if case.name in TOO_COARSE:
            assert min(sqnr_db(expected[name], found[name]) for name in expected) < USABLE_SQNR_DB
            return "refused", "by the check of its SQNR"
        # Its masked values are a thousand times the others, in one format.
        assert_close(found, expected, 0.1 if "poison" in case.name else 1e-2)
    return ("CPU" if imported.tail else "accelerator"), ""


def is_float(case):
    return all(
        value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for value in case.model.graph.input[:1]
    )


def table(folder):
    counts = defaultdict(Counter)
    for case in cases():
        kind = "float32" if is_float(case) else "other types"
        counts[kind][outcome(case, folder)[0]] += 1
    rows = [(kind, *(str(counts[kind][name]) for name in OUTCOMES)) for kind in sorted(counts)]
    return operator_table.table(("First input", "On the accelerator", "With a tail", "Refused"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(table(Path(scratch)))
