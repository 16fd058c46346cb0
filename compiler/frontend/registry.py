"""The table of converters, one for each ONNX operator.

A converter's keyword parameters are the attributes that it honours. An attribute that is neither one of them
nor declared inert is refused, so none can be ignored by oversight.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import CONSTANT_PARAMETERS, Limit, Unsupported
from accelc.compiler.frontend.model import Dimensions
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.values import Value
from accelc.golden.graph import Array


@dataclass(frozen=True)
class Call:
    """One node, as its converter sees it."""

    builder: Builder
    source: Source
    node: Node
    values: Mapping[str, Value]

    @property
    def shape(self) -> Dimensions:
        """Of the first output."""
        return self.source.shapes[self.node.outputs[0]]

    @property
    def opset(self) -> int:
        return self.source.opsets[""]

    def operand(self, index: int) -> Value | Array:
        name = self.node.inputs[index]
        return self.source.constants[name] if name in self.source.constants else self.values[name]

    def value(self, index: int = 0) -> Value:
        operand = self.operand(index)
        if not isinstance(operand, Value):
            raise CONSTANT_PARAMETERS.refusal()
        return operand

    def constant(self, index: int) -> Array:
        operand = self.operand(index)
        if isinstance(operand, Value):
            raise CONSTANT_PARAMETERS.refusal()
        return (
            operand.astype(np.float32, copy=False)
            if self.source.is_float(self.node.inputs[index])
            else operand
        )

    def optional(self, index: int) -> Array | None:
        """A constant that may be left out, or be empty."""
        if index >= len(self.node.inputs) or not self.node.inputs[index]:
            return None
        constant = self.constant(index)
        return constant if constant.size else None


Converter = TypeVar("Converter", bound=Callable[..., Value | Sequence[Value]])


@dataclass(frozen=True)
class Operator:
    convert: Callable[..., Value | Sequence[Value]]
    becomes: str
    limits: Sequence[Limit] = ()
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Attributes of which only these values are accepted."""
    inert: Sequence[str] = ()
    """Attributes that cannot change the result, within the other limits."""
    delegated: Sequence[str] = ()
    """Attributes that the converter leaves to onnx's shape inference or to onnxruntime."""
    moves_only: bool = False
    """It computes nothing, so integers may pass through it."""

    @property
    def parameters(self) -> list[str]:
        declared = inspect.signature(self.convert).parameters.values()
        return [parameter.name for parameter in declared if parameter.kind is parameter.KEYWORD_ONLY]

    def choice_limit(self, name: str) -> Limit:
        *others, last = map(str, self.choices[name])
        return Limit(f"`{name}` must be {', '.join(others)}{' or ' if others else ''}{last}")

    def arguments(self, node: Node) -> dict[str, Any]:
        parameters = self.parameters
        for name, value in node.attributes.items():
            if name in self.choices:
                self.choice_limit(name).require(value in self.choices[name])
                if name not in parameters and len(self.choices[name]) == 1:
                    continue
            if name not in (*parameters, *self.inert, *self.delegated):
                raise Unsupported(f"the attribute `{name}` is not supported")
        return {name: value for name, value in node.attributes.items() if name in parameters}

    def __call__(self, call: Call) -> Sequence[Value]:
        result = self.convert(call, **self.arguments(call.node))
        return [result] if isinstance(result, Value) else result


OPERATORS: dict[str, Operator] = {}


def converts(*op_types: str, **description: Any) -> Callable[[Converter], Converter]:
    """Registers a converter. `description` holds the other fields of its Operator."""

    def register(convert: Converter) -> Converter:
        OPERATORS.update(dict.fromkeys(op_types, Operator(convert, **description)))
        return convert

    return register
