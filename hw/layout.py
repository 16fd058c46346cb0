"""How a tensor lies in memory: [row][block of channels][column][channel in block], little-endian words."""

import numpy as np

from accelc.golden.graph import Array, Shape
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES


def blocks_of(channels: int) -> int:
    return -(-channels // BLOCK)


def tensor_bytes(shape: Shape) -> int:
    return shape.height * blocks_of(shape.channels) * shape.width * WORD_BYTES


def pack_tensor(values: Array) -> bytes:
    channels, height, width = values.shape
    padded = np.zeros((blocks_of(channels) * BLOCK, height, width), "<i2")
    padded[:channels] = values
    return padded.reshape(-1, BLOCK, height, width).transpose(2, 0, 3, 1).tobytes()


def unpack_tensor(memory: bytes | memoryview | Array, offset: int, shape: Shape) -> Array:
    words = np.frombuffer(memory, "<i2", tensor_bytes(shape) // 2, offset)
    blocked = words.reshape(shape.height, -1, shape.width, BLOCK).transpose(1, 3, 0, 2)
    return blocked.reshape(-1, shape.height, shape.width)[: shape.channels]
