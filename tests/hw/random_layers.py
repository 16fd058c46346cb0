"""Lone layers and their table, for the benches of both engines."""

import numpy as np

from accelc.compiler.schedule.buffers import Box
from accelc.golden.output_stage import SEGMENTS
from accelc.hw.layout import blocks_of

TABLE = np.random.default_rng(0).integers([-(1 << 19), -(1 << 13)], [1 << 19, 1 << 13], (SEGMENTS, 2))


def layer(kind, shape, sources=1, **details):
    return kind(name="op", sources=("a", "b")[:sources], shape=shape, bias=np.zeros(shape[0], int), **details)


def whole(shape):
    return Box(range(shape.height), range(blocks_of(shape.channels)), range(shape.width))
