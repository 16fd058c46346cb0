"""The array's instructions and weight stream for one tile of a convolution or a product."""

from typing import Any

import numpy as np

from accelc.compiler.schedule.buffers import Box, Buffer, chunked
from accelc.compiler.schedule.stage_parameters import activation_fields, channel_words
from accelc.golden.graph import (
    Array,
    Conv,
    Depthwise,
    Layer,
    MatMul,
    OutputStage,
    Shape,
    Window,
    WinogradConv,
)
from accelc.golden.widths import BLOCK, POST_SHIFT_BITS
from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import WINOGRAD_ROWS
from accelc.hw.isa.encoding import Fields
from accelc.hw.layout import blocks_of

ROW_SIGNS = np.array([1, 1, -1, -1], np.int16)
OUTPUT_TRANSFORM = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
# Row 3 is added to row 1 in the accumulators, with its sign in its weights, so its excess is added too.
EXCESS_ROWS = np.array([[1, 1, 1, 0], [0, 1, -1, 1]])


def joins_rows(window: Window, source_width: int, columns: range) -> bool:
    """Whether the padding that starts a row of tiles can also end the row before."""
    first = columns.start - window.columns.pad
    return first < 0 and len(columns) % 2 == 1 and first + len(columns) + 1 >= source_width


def winograd_positions(rows: int, columns: int, joined: bool) -> tuple[int, int]:
    """Input columns that are read for each row of tiles, and in all."""
    each = 2 * -(-columns // 2) + (0 if joined else 2)
    return each, each * -(-rows // 2) + (2 if joined else 0)


def weight_bytes(
    op: Conv | Depthwise, stage: OutputStage, architecture: Architecture, blocks: range, inputs: range
) -> bytes:
    """The weight stream for these blocks of outputs, from these blocks of inputs."""
    outputs = slice(blocks.start * BLOCK, blocks.stop * BLOCK)
    given = op.weights[outputs]
    if isinstance(op, Depthwise):
        given = np.eye(len(given), dtype=given.dtype)[:, :, None, None] * given[:, None]
    else:
        given = given[:, inputs.start * BLOCK : inputs.stop * BLOCK]
    weights = np.zeros((len(blocks) * BLOCK, len(inputs) * BLOCK, *given.shape[2:]), "<i2")
    weights[: given.shape[0], : given.shape[1]] = given
    # [output, kernel row, kernel column, block, lane]
    weights = weights.reshape(len(weights), len(inputs), BLOCK, *given.shape[2:]).transpose(0, 3, 4, 1, 2)

    if isinstance(op, WinogradConv):
        passes = _in_passes(architecture, weights * ROW_SIGNS[:, None, None, None])
        excess = EXCESS_ROWS @ _excess(architecture, passes) @ OUTPUT_TRANSFORM.T
        passes = passes[:, WINOGRAD_ROWS].swapaxes(2, 3)
    else:
        passes = _in_passes(architecture, weights.reshape(len(weights), -1, BLOCK))
        excess = _excess(architecture, passes)[:, None, None]
    passes = passes.reshape(len(passes), -1, architecture.array_inputs)

    stream = []
    for group, parameters in zip(
        chunked(range(len(weights)), architecture.array_outputs),
        _group_parameters(op, stage, architecture, blocks, excess),
        strict=True,
    ):
        stream += [parameters, passes[group.start : group.stop][::-1].swapaxes(0, 1).tobytes()]
    return b"".join(stream)


def product_weights(
    op: MatMul, stage: OutputStage, architecture: Architecture, second: Shape, row: int, blocks: range
) -> list[bytes | Fields]:
    """The WEIGHTS instructions for these blocks of outputs in this row of the product, in order.

    Bytes are constants to stream. Fields are a whole instruction, whose offset counts from the second source.
    """
    inputs = blocks_of(second.channels)
    row_start = (row if second.height > 1 else 0) * inputs * second.width
    columns = range(second.width)[blocks.start * BLOCK : blocks.stop * BLOCK]
    instructions: list[bytes | Fields] = []
    for group, parameters in zip(
        chunked(columns, architecture.array_outputs),
        _group_parameters(op, stage, architecture, blocks),
        strict=True,
    ):
        memory = {
            "offset": row_start + group.start,
            "last_word": len(group) - 1,
            "last_run": inputs - 1,
            "run_step": second.width,
        }
        instructions += [parameters, {"memory": memory}]
    return instructions


def _group_parameters(
    op: Layer, stage: OutputStage, architecture: Architecture, blocks: range, excess: Array | int = 0
) -> list[bytes]:
    """The CHANNEL records of each group. `excess` is [outputs, rows of a tile, columns of a tile]."""
    outputs = slice(blocks.start * BLOCK, blocks.stop * BLOCK)
    # The largest shift keeps pad channels out of the count of saturations.
    bias, pre_shift, post_shift = (
        np.pad(values[outputs], (0, -len(values[outputs]) % BLOCK), constant_values=pad)[:, None, None]
        for values, pad in (
            (op.bias, 0),
            (stage.pre_shift, 0),
            (stage.post_shift, (1 << POST_SHIFT_BITS) - 1),
        )
    )
    channels = channel_words(bias - excess, pre_shift, post_shift)
    records = channels.reshape(-1, BLOCK, *channels.shape[1:])
    return [
        records[group.start : group.stop].transpose(2, 0, 3, 1).tobytes()
        for group in chunked(range(len(records)), architecture.array_blocks)
    ]


def _in_passes(architecture: Architecture, taps: Array) -> Array:
    """[..., taps, lane] as [..., passes, taps of a pass, lane]."""
    padding = [(0, 0)] * (taps.ndim - 2) + [(0, -taps.shape[-2] % architecture.array_taps), (0, 0)]
    return np.pad(taps, padding).reshape(*taps.shape[:-2], -1, architecture.array_taps, BLOCK)


def _excess(architecture: Architecture, passes: Array) -> Array:
    """What the weights' own products add to a sum of paired products."""
    if not architecture.paired_products:
        return np.zeros(passes.shape[:-3], np.int64)
    excess: Array = (passes[..., 0, :].astype(np.int32) * passes[..., 1, :]).sum((-2, -1), dtype=np.int64)
    return excess


def array_instruction(
    op: Conv | Depthwise | MatMul, tile: Box, needed: Box, source: Buffer, source_shape: Shape | None = None
) -> Fields:
    """`needed` is the part of the first source that the tile reads. A MatMul needs that source's shape."""
    if not isinstance(op, MatMul):
        return _sweeps(op, op.window, tile, needed, source)
    assert source_shape is not None
    outputs = min(op.shape.channels, tile.blocks.stop * BLOCK)
    return _sweeps(op, Window(), tile, needed, source) | {
        "product": 1,
        "pad_inputs": -source_shape.channels % BLOCK,
        "pad_outputs": -outputs % BLOCK,
    }


def _sweeps(op: Layer, window: Window, tile: Box, needed: Box, source: Buffer) -> dict[str, Any]:
    down, across = window
    y, x = tile.rows.start * down.stride - down.pad, tile.columns.start * across.stride - across.pad
    winograd = isinstance(op, WinogradConv)
    if winograd:
        joined = joins_rows(window, needed.columns.stop, tile.columns)
        columns, positions = winograd_positions(len(tile.rows), len(tile.columns), joined)
        pixels, stride_y = -(-len(tile.rows) // 2) * -(-len(tile.columns) // 2), 2
    else:
        joined, columns, stride_y = False, len(tile.columns), down.stride
        pixels = positions = len(tile.rows) * columns
    # A step that is never taken may be too large for its field.
    stride_y *= winograd or len(tile.rows) > 1
    return {
        "sweep": {
            "winograd": winograd,
            "joined_rows": joined,
            "ring": source.ring,
            "height": needed.rows.stop,
            "width": needed.columns.stop,
            "last_column": columns - 1,
            "last_position": positions - 1,
            "stride_x": across.stride * (columns > 1),
            "stride_y": stride_y,
            "row_step": source.row_steps(stride_y),
        },
        "address": source.address(y, needed.blocks.start, x),
        "y": y,
        "x": x,
        "last_input_block": len(needed.blocks) - 1,
        "block_step": source.block_step,
        "last_kernel_column": 0 if winograd else across.kernel - 1,
        "dilation_x": across.dilation,
        "last_kernel_row": 0 if winograd else down.kernel - 1,
        "dilation_y": down.dilation,
        "kernel_row_step": source.row_steps(down.dilation),
        "last_pixel": pixels - 1,
        "last_output_block": len(tile.blocks) - 1,
    }


def drain_instruction(
    op: Layer, stage: OutputStage, architecture: Architecture, tile: Box, to: Buffer
) -> Fields:
    side = 2 if isinstance(op, WinogradConv) else 1
    rows, columns = -(-len(tile.rows) // side), -(-len(tile.columns) // side)
    return {
        "winograd": side == 2,
        "short_row": len(tile.rows) % side,
        "short_column": len(tile.columns) % side,
        "address": to.address(tile.rows.start, tile.blocks.start, tile.columns.start),
        "ring": to.ring,
        "last_column": columns - 1,
        "last_row": rows - 1,
        "last_pixel": rows * columns - 1,
        "row_step": to.row_step,
        "last_block": len(tile.blocks) - 1,
        "block_step": to.block_step,
        "group_step": to.block_step * architecture.array_blocks,
        "activation": activation_fields(stage),
    }
