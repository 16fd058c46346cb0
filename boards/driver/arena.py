"""The CPU's share of a frame, in NumPy: the board image's steps, and its tensors to and from words."""

from collections.abc import Callable
from typing import Any

import numpy as np

from accelc.boards.image_format import BoardImage, Operation
from accelc.golden.graph import Array, Shape
from accelc.golden.model import to_real, to_words
from accelc.hw.layout import tensor_bytes, unpack_tensor

UNARY: dict[Operation, Callable[[Array], Array]] = {
    Operation.COPY: np.asarray,
    Operation.EXP: np.exp,
    Operation.LOG: np.log,
    Operation.SQRT: np.sqrt,
    Operation.SIGMOID: lambda values: 1 / (1 + np.exp(-values)),
    Operation.TANH: np.tanh,
    Operation.FLOOR: np.floor,
    Operation.SIN: np.sin,
    Operation.COS: np.cos,
    Operation.GREATEST: lambda values: values.max(-1),
    Operation.PLACE_OF_GREATEST: lambda values: values.argmax(-1),
}
BINARY: dict[Operation, Callable[[Array, Array], Array]] = {
    Operation.ADD: np.add,
    Operation.SUBTRACT: np.subtract,
    Operation.MULTIPLY: np.multiply,
    Operation.DIVIDE: np.divide,
    Operation.POWER: np.power,
    Operation.MAXIMUM: np.maximum,
    Operation.MINIMUM: np.minimum,
    Operation.DOT: lambda first, second: np.einsum("...k,...k->...", first, second),
}


class Tensor:
    """One that passes between the arena and the core's buffer."""

    def __init__(self, image: BoardImage, record: Any) -> None:
        self.shape = shape = Shape(*(int(record[name]) for name in Shape._fields))
        self.offset, self.stored = int(record["offset"]), int(record["stored"])
        self.size = tensor_bytes(shape)
        self.is_model_input = bool(record["is_model_input"])
        self.bounds = record["low"], record["high"]
        channels = image.tables["channels"][record["channel"] :][: shape.channels]
        places = image.tables["places"][record["places"] :][: shape.height + shape.width]
        self.fraction_bits = channels["fraction_bits"]
        self.real = np.broadcast_to(np.arange(shape.width) < channels["columns"][:, None, None], shape)
        everywhere = channels["place"][:, None, None] + places[: shape.height, None] + places[shape.height :]
        self.places = everywhere[self.real]

    def unpack(self, memory: bytes, offset: int = 0) -> Array:
        return unpack_tensor(memory, offset, self.shape)


class Arena:
    def __init__(self, image: BoardImage) -> None:
        self.floats = np.zeros(image.header["arena_floats"], np.float32)
        for constant in image.tables["constants"]:
            values = image.rows("floats", constant["floats"])
            self.floats[constant["offset"] :][: len(values)] = values

    def value(self, record: Any) -> Array:
        return self.floats[record["offset"] :][: record["count"]].reshape(record["shape"][: record["rank"]])

    def words(self, tensor: Tensor) -> tuple[Array, int]:
        """Also counts the saturations, as `Interface.counted_words` does."""
        values = np.zeros(tensor.shape, np.float32)
        values[tensor.real] = np.clip(self.floats[tensor.places], *tensor.bounds)
        undefined = np.isnan(values)
        values[undefined] = 0
        words, clipped = to_words(values, tensor.fraction_bits)
        return words, 0 if tensor.is_model_input else clipped + int(np.count_nonzero(undefined))

    def store(self, tensor: Tensor, words: Array) -> None:
        self.floats[tensor.places] = to_real(words, tensor.fraction_bits)[tensor.real]

    @np.errstate(all="ignore")
    def run(self, steps: Array) -> None:
        for step in steps:
            operation = Operation(step["operation"])
            target, first, second = (self._view(step, name) for name in ("target", "first", "second"))
            result = UNARY[operation](first) if operation in UNARY else BINARY[operation](first, second)
            (target[..., 0] if operation >= Operation.DOT else target)[...] = result

    def _view(self, step: Any, name: str) -> Array:
        size = self.floats.itemsize
        offset, strides = int(step[name]["offset"]), (step[name]["strides"] * size).tolist()
        return np.ndarray(step["sizes"].tolist(), np.float32, self.floats, offset * size, strides)
