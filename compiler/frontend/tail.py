"""Runs ONNX on the CPU, in onnxruntime: a model's tail, and single nodes while importing."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import onnxruntime

from accelc.errors import InputError
from accelc.golden.graph import Array

FATAL_ONLY = 4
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

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Converts each feed to the type that the model declares, and ignores those it does not take."""
        typed = {}
        for declared in self.session.get_inputs():
            element = declared.type.removeprefix("tensor(").removesuffix(")")
            typed[declared.name] = np.asarray(feeds[declared.name], NUMPY_NAMES.get(element, element), "C")
        names = [declared.name for declared in self.session.get_outputs()]
        try:
            return dict(zip(names, self.session.run(names, typed), strict=True))
        except Exception as error:
            raise failure(error) from error


def failure(error: Exception) -> RuntimeFailure:
    return RuntimeFailure(f"onnxruntime says: {' '.join(str(error).split())}")


@lru_cache(maxsize=4)
def tail_session(tail: bytes) -> Session:
    return Session(tail)


def run_tail(tail: bytes, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Every output of the model, from one image's output ports and inputs, by name."""
    return tail_session(tail).run(feeds)
