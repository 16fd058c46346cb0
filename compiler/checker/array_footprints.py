"""What a pair of ARRAY and DRAIN instructions reads, writes, and takes from the weight stream."""

import numpy as np

from accelc.compiler.checker.walks import Loop, Map, offsets, touched, wrapped
from accelc.errors import CheckFailed
from accelc.golden.graph import Array
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.isa.common import CHANNELS_PER_WORD, COORDINATE
from accelc.hw.isa.encoding import Fields

TILE_SIDE = 4
"""Of a Winograd tile's inputs."""
TILE_OUTPUTS = 4


def array_reads(array: Fields) -> Array:
    sweep = array["sweep"]
    taps = [
        Loop(array["last_kernel_column"] + 1, array["dilation_x"], x=array["dilation_x"]),
        Loop(array["last_kernel_row"] + 1, array["kernel_row_step"], y=array["dilation_y"]),
        Loop(TILE_SIDE if sweep["winograd"] else 1, array["kernel_row_step"], y=1),
    ]
    columns = sweep["last_column"] + 1
    rows, rest = divmod(sweep["last_position"] + 1, columns)
    parts = []
    for first, height, width in ((0, rows, columns), (rows, 1, rest))[: 1 + bool(rest)]:
        address, y = array["address"] + first * sweep["row_step"], array["y"] + first * sweep["stride_y"]
        across = Loop(width, sweep["stride_x"], x=sweep["stride_x"])
        down = Loop(height, sweep["row_step"], y=sweep["stride_y"])
        inside = Map(sweep["height"], sweep["width"], COORDINATE.width)
        parts.append(touched(Loop(1, address, y, array["x"]), [across, *taps, down], inside))
    blocks = offsets(0, [(array["last_input_block"] + 1, array["block_step"])])
    return wrapped(np.add.outer(blocks, np.unique(np.concatenate(parts))).ravel(), sweep["ring"])


def drain_writes(drain: Fields, architecture: Architecture) -> Array:
    rows, columns = drain["last_row"] + 1, drain["last_column"] + 1
    if drain["winograd"]:
        rows, columns = 2 * rows - drain["short_row"], 2 * columns - drain["short_column"]
    group, block = np.divmod(np.arange(drain["last_block"] + 1), architecture.array_blocks)
    pixels = offsets(drain["address"], [(rows, drain["row_step"]), (columns, 1)])
    starts = group * drain["group_step"] + block * drain["block_step"]
    return wrapped(np.add.outer(starts, pixels).ravel(), drain["ring"])


def weight_words(array: Fields, architecture: Architecture) -> int:
    blocks: int = array["last_output_block"] + 1
    taps: int = (array["last_input_block"] + 1) * (array["last_kernel_column"] + 1)
    taps *= array["last_kernel_row"] + 1
    parameters = blocks * BLOCK // CHANNELS_PER_WORD
    if array["product"]:
        return int(parameters + taps * (blocks * BLOCK - array["pad_outputs"]))
    weights = -(-taps // architecture.array_taps) * blocks * architecture.array_inputs
    if array["sweep"]["winograd"]:
        return TILE_OUTPUTS * parameters + TILE_SIDE**2 * weights
    return parameters + weights


def require_agreement(array: Fields, drain: Fields, architecture: Architecture) -> None:
    """The feeders, the array and the drain count for themselves. If they differ, one waits for ever."""
    sweep, pixels = array["sweep"], array["last_pixel"] + 1
    fed, most = sweep["last_position"] + 1, architecture.accumulator_depth
    if sweep["winograd"]:
        rows = 1 if sweep["joined_rows"] else -(-fed // (sweep["last_column"] + 1))
        fed, most = fed / 2 - rows, architecture.winograd_tiles * architecture.dense_winograd
    if pixels > most:
        raise CheckFailed(f"its {pixels} pixels or tiles do not fit the accumulators, which hold {most}")
    if sweep["winograd"] != drain["winograd"] or array["last_output_block"] != drain["last_block"]:
        raise CheckFailed("its DRAIN has another mode or other blocks")
    drained = (drain["last_row"] + 1) * (drain["last_column"] + 1)
    if not pixels == fed == drained == drain["last_pixel"] + 1:
        raise CheckFailed(f"it is fed {fed:g} pixels and computes {pixels}, and its DRAIN takes {drained}")
