"""Runs ONNX on the CPU, in onnxruntime: what a model leaves to the CPU, and single nodes."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import onnx
import onnxruntime

from accelc.errors import InputError
from accelc.golden.graph import Array

FATAL_ONLY = 4
KEPT_SESSIONS = 256
NUMPY_NAMES = {"float": "float32", "double": "float64"}


class RuntimeFailure(InputError):
    """onnxruntime refused a model or its inputs. Its own exceptions share no base class."""


class Session:
    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        options.log_severity_level = FATAL_ONLY
        try:
            self.session = onnxruntime.InferenceSession(
                model, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            raise failure(error) from error

    def float_output_types(self) -> dict[str, onnx.TypeProto]:
        """Of the float32 outputs whose every size onnxruntime can infer."""
        return {
            declared.name: onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, declared.shape)
            for declared in self.session.get_outputs()
            if declared.type == "tensor(float)" and {type(size) for size in declared.shape} == {int}
        }

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Converts each feed to the type that the model declares, and ignores those it does not take."""
        typed = {}
        for declared in self.session.get_inputs():
            kind, _, element = declared.type.removesuffix(")").partition("(")
            feed = feeds[declared.name]
            typed[declared.name] = (
                np.asarray(feed, NUMPY_NAMES.get(element, element), "C") if kind == "tensor" else feed
            )
        names = [declared.name for declared in self.session.get_outputs()]
        try:
            return dict(zip(names, self.session.run(names, typed), strict=True))
        except Exception as error:
            raise failure(error) from error


def failure(error: Exception) -> RuntimeFailure:
    return RuntimeFailure(f"onnxruntime says: {' '.join(str(error).split())}")


@lru_cache(maxsize=KEPT_SESSIONS)
def kept_session(model: bytes) -> Session:
    return Session(model)


def run_tail(tail: bytes, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Every output of a head or a tail, from one image's values, by name."""
    return kept_session(tail).run(feeds)
