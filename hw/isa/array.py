"""Instructions of the array and of its drain, which come in pairs.

The array computes a tile of pixels for each group of output blocks in turn. A tap is one block of inputs
at one kernel position, in the order (kernel row, kernel column, block). A pass streams the tile past the
weights of two taps, or of one where the array has 8 inputs.

For each group the weight stream holds the CHANNEL parameters of its outputs, and then the weights of each
pass: for each output from the last to the first, a word for each tap.

A `product` takes its weights from a tensor. Each pass has one tap, and a word for each output from the first
to the last. The last pass ignores `pad_inputs` lanes, and the last group has no words for its `pad_outputs`.

In Winograd mode a pixel is a 2x2 tile of outputs, and a tap is a block. For each of WINOGRAD_ROWS, each
pass is made for each of the four columns in turn. The weights of rows 2 and 3 are negated. Parameters
come for each row of a tile, each block and each column of a tile.
"""

from amaranth.lib import data

from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.isa.common import (
    ACTIVATION,
    ADDRESS_BITS,
    BLOCK_COUNT_BITS,
    COORDINATE,
    KERNEL_BITS,
    RING,
    SIZE_BITS,
    STEP_BITS,
)

PIXEL_BITS = 10
WINOGRAD_ROWS = (1, 0, 2, 3)

SWEEP = data.StructLayout(
    {
        "winograd": 1,
        "joined_rows": 1,
        "ring": RING,
        "height": SIZE_BITS,
        "width": SIZE_BITS,
        "last_column": PIXEL_BITS,
        "last_position": PIXEL_BITS,
        "stride_x": STEP_BITS,
        "stride_y": STEP_BITS,
        "row_step": ADDRESS_BITS,
    }
)
"""How one tap walks over the map: `last_position` + 1 positions, in rows of `last_column` + 1.

Positions outside `height` and `width` read as zero. In Winograd mode a position is a column of the input,
and the first two of each row only start a tile. With `joined_rows` they also end the last tile of the row
before, which is right where that tile's second column of outputs lies outside the map.
"""

ARRAY = data.StructLayout(
    {
        "sweep": SWEEP,
        "address": ADDRESS_BITS,
        "y": COORDINATE,
        "x": COORDINATE,
        "last_input_block": BLOCK_COUNT_BITS,
        "block_step": ADDRESS_BITS,
        "last_kernel_column": KERNEL_BITS,
        "dilation_x": STEP_BITS,
        "last_kernel_row": KERNEL_BITS,
        "dilation_y": STEP_BITS,
        "kernel_row_step": ADDRESS_BITS,
        "last_pixel": PIXEL_BITS,
        "last_output_block": BLOCK_COUNT_BITS,
        "product": 1,
        "pad_inputs": range(BLOCK),
        "pad_outputs": range(BLOCK),
    }
)
"""`address` is that of the first tap's first position, at (`y`, `x`)."""

DRAIN = data.StructLayout(
    {
        "winograd": 1,
        "short_row": 1,
        "short_column": 1,
        "address": ADDRESS_BITS,
        "ring": RING,
        "last_column": PIXEL_BITS,
        "last_row": PIXEL_BITS,
        "last_pixel": PIXEL_BITS,
        "row_step": ADDRESS_BITS,
        "last_block": BLOCK_COUNT_BITS,
        "block_step": ADDRESS_BITS,
        "group_step": ADDRESS_BITS,
        "activation": ACTIVATION,
    }
)
"""`row_step` leads to the next row of outputs. In Winograd mode rows and columns count tiles, and `short_row`
and `short_column` leave out the second half of the last ones."""


def shortest_pass(architecture: Architecture) -> int:
    """A pass of fewer pixels is followed by this many idle cycles, while its sums reach the accumulators."""
    return architecture.array_rows + 4
