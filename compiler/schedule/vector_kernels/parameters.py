"""The biases, shifts and weights that a vector instruction reads from the scratchpad."""

import numpy as np

from accelc.compiler.schedule.stage_parameters import channel_words, pack_records
from accelc.compiler.schedule.vector_kernels.modes import job_count, weight_count
from accelc.golden.graph import Add, Array, Depthwise, Layer, OutputStage, Warp
from accelc.golden.widths import BLOCK, POST_SHIFT_BITS
from accelc.hw.architecture import Architecture
from accelc.hw.isa.vector import (
    CHANNEL_PAIRS,
    COEFFICIENT,
    COEFFICIENTS,
    LOW_WEIGHT_BITS,
    MULTIPLIERS,
    WINOGRAD_ROWS,
    Geometry,
)

WINOGRAD_WORDS = 3 * BLOCK

_DOUBLE_G = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, -2]])
"""Twice Winograd's G, with the last row negated."""


def parameter_words(architecture: Architecture, op: Layer, winograd: bool, blocks: int) -> int:
    if winograd:
        return blocks * WINOGRAD_WORDS
    geometry = Geometry.of(architecture)
    steps = job_count(geometry, blocks) * (CHANNEL_PAIRS + weight_count(op))
    return steps * geometry.job_blocks + COEFFICIENTS * isinstance(op, Warp)


def parameter_bytes(
    architecture: Architecture, op: Layer, stage: OutputStage, winograd: bool, blocks: range
) -> bytes:
    """What an instruction on exactly these blocks reads, whatever its rows and columns."""
    geometry = Geometry.of(architecture)
    jobs = len(blocks) if winograd else job_count(geometry, len(blocks))
    channels = jobs * (BLOCK if winograd else geometry.multipliers)

    def by_job(values: Array, padding: int = 0) -> Array:
        values = np.asarray(values[blocks.start * BLOCK : blocks.stop * BLOCK], np.int64)
        padded = np.full((channels, *values.shape[1:]), padding, np.int64)
        padded[: len(values)] = values
        return padded.reshape(jobs, -1, *values.shape[1:])

    # The largest shift keeps pad channels, whatever they hold, out of the count of saturations.
    post_shift = by_job(stage.post_shift, (1 << POST_SHIFT_BITS) - 1)
    parts = [channel_words(by_job(op.bias), by_job(stage.pre_shift), post_shift)]
    if winograd:
        assert isinstance(op, Depthwise)
        kernels = by_job(np.broadcast_to(op.weights, (len(op.weights), 3, 3)))
        weights = (_DOUBLE_G[list(WINOGRAD_ROWS)] @ kernels @ _DOUBLE_G.T).reshape(jobs, BLOCK, MULTIPLIERS)
        low = (weights & ((1 << LOW_WEIGHT_BITS) - 1)).astype("<u8")
        low <<= np.arange(MULTIPLIERS, dtype="<u8") * LOW_WEIGHT_BITS
        parts = [np.stack([parts[0], low.sum(axis=2)], axis=2), (weights >> LOW_WEIGHT_BITS).astype("<i2")]
    elif isinstance(op, Depthwise | Add):
        weights = op.weights[:, ::-1] if isinstance(op, Add) else op.weights.reshape(len(op.weights), -1)
        parts.append(by_job(weights).transpose(0, 2, 1).astype("<i2"))
    rows = [np.ascontiguousarray(part).reshape(jobs, -1).view(np.uint8) for part in parts]
    header = np.zeros((COEFFICIENTS * isinstance(op, Warp), 2), "<u8")
    if isinstance(op, Warp):
        header[:, 0] = pack_records(COEFFICIENT, offset=op.offsets, shift=op.shifts)
    return header.tobytes() + np.concatenate(rows, axis=1).tobytes()
