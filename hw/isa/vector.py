"""The vector unit's instruction, and the parameters that it reads from the scratchpad.

An instruction is a nest of five loops. From the outside in they count jobs, rows, columns, kernel rows and
kernel columns. Each step of the innermost reads two words, the second `partner` words after the first.

A job is two blocks, and the partner is the second block's word. In Winograd mode a job is one block, and the
partner is the word below. There rows count 2x2 tiles, and columns count pairs of input columns, of which the
first in each row only starts a tile. The two kernel loops visit a pair's columns, and each column's halves.

Each job has its parameters, one job's after another's:

- four pairs of words with the CHANNEL records of its 16 channels, then a pair for each weight: a word for
  each block;
- in Winograd mode a WINOGRAD_CHANNEL word for each channel, then a pair of words for each channel with the
  upper 16 bits of its transformed weights.

A warp's parameters start with a COEFFICIENT word for each of k0 to k5.

With 8 multipliers there is no partner: a job is one block, and each pair of words above is one word.
"""

from typing import NamedTuple

from amaranth.lib import data, enum

from accelc.golden import widths
from accelc.hw.architecture import Architecture
from accelc.hw.isa.common import (
    ACTIVATION,
    ADDRESS_BITS,
    BLOCK_COUNT_BITS,
    CHANNEL_BITS,
    CHANNELS_PER_WORD,
    KERNEL_BITS,
    RING,
    SIZE_BITS,
)

MULTIPLIERS = 2 * widths.BLOCK
"""The most that a unit has."""
TILE_WORDS = 4
"""What a Winograd tile gives."""
CHANNEL_PAIRS = widths.BLOCK // CHANNELS_PER_WORD
"""The steps that read a job's CHANNEL records."""
SLOTS = 4
"""Jobs whose parameters the unit holds at once."""
SLOT_WEIGHTS = widths.MAX_DEPTHWISE_TAPS // SLOTS
"""A job with more weights than this runs alone."""

POSITION_BITS = SIZE_BITS + 2
COEFFICIENTS = 6

WINOGRAD_ROWS = (1, 2, 0, 3)
"""The order of the rows of transformed weights. Row 3 and column 3 are negated."""
LOW_WEIGHT_BITS = 4
WINOGRAD_CHANNEL = data.StructLayout(
    {"channel": CHANNEL_BITS, "low_weights": data.ArrayLayout(LOW_WEIGHT_BITS, MULTIPLIERS)}
)
COEFFICIENT = data.StructLayout({"offset": widths.COORDINATE_BITS, "shift": widths.COEFFICIENT_SHIFT_BITS})


class Geometry(NamedTuple):
    """What an architecture makes of the unit. A beat is one cycle of the output stage."""

    multipliers: int
    lanes: int
    winograd: bool

    @classmethod
    def of(cls, architecture: Architecture) -> "Geometry":
        return cls(architecture.depthwise_lanes, architecture.vector_lanes, architecture.depthwise_winograd)

    @property
    def job_blocks(self) -> int:
        return self.multipliers // widths.BLOCK

    @property
    def word_beats(self) -> int:
        return widths.BLOCK // self.lanes

    @property
    def step_beats(self) -> int:
        """To pass on every multiplier's sum."""
        return self.multipliers // self.lanes

    @property
    def reduction_lag(self) -> int:
        """The cycles that joining those sums adds: a tree across the lanes, then one beat after another."""
        return (self.lanes - 1).bit_length() + self.step_beats


class Mode(enum.IntEnum, shape=3):
    FILTER = 0
    """A sum of taps, each with its own weight."""
    SUM = 1
    """A sum of taps that share one weight."""
    MAXIMUM = 2
    WINOGRAD = 3
    ADD = 4
    """As FILTER, but kernel column 0 reads `second`."""
    MULTIPLY = 5
    """Kernel column 0 reads the weight from `second`."""
    GATE = 6
    """As MULTIPLY, but only a job's first pixel reads the weight."""
    WARP = 7


MOVES = ("start", "job", "row", "column", "kernel_row", "kernel_column")
"""How the loops came to a step: it is the first, or this loop has advanced and those inside it restarted."""
PIXEL_MOVES = MOVES[:4]


def _walk(moves: tuple[str, ...], bits: int) -> data.StructLayout:
    """A value that starts at zero, and grows by one field at each move, modulo its size."""
    return data.StructLayout(dict.fromkeys(moves, bits))


def _operand(moves: tuple[str, ...]) -> data.StructLayout:
    return data.StructLayout({"walk": _walk(moves, ADDRESS_BITS), "partner": ADDRESS_BITS, "ring": RING})


LOOPS = data.StructLayout(
    {
        "job": BLOCK_COUNT_BITS,
        "row": SIZE_BITS,
        "column": SIZE_BITS,
        "kernel_row": KERNEL_BITS,
        "kernel_column": KERNEL_BITS,
    }
)

WARP = data.StructLayout(
    {
        "clamp": 1,
        "theta": 1,
        "first_row": SIZE_BITS,
        "first_column": SIZE_BITS,
        "row_step": ADDRESS_BITS,
        "first_band": 1,
        "last_band": 1,
        "owned_start": SIZE_BITS,
        "owned_stop": SIZE_BITS,
    }
)
"""With `theta`, the word at the start of `second` joins the coefficients.

Each pixel adds y0 * `row_step` + x0 to the source's walk, which must come back to the same address at each
pixel of a job. A pixel is written if y0 is from `owned_start` up to `owned_stop`. The first band has no lower
limit and the last no upper one.
"""

VECTOR = data.StructLayout(
    {
        "mode": Mode,
        "last": LOOPS,
        "short_job": 1,
        "short_row": 1,
        "short_column": 1,
        "parameters": ADDRESS_BITS,
        "weights": range(widths.MAX_DEPTHWISE_TAPS + 1),
        "source": _operand(MOVES),
        "second": _operand(PIXEL_MOVES),
        "destination": _operand(PIXEL_MOVES),
        "y": _walk(MOVES, POSITION_BITS),
        "x": _walk(MOVES, POSITION_BITS),
        "height": SIZE_BITS,
        "width": SIZE_BITS,
        "warp": WARP,
        "activation": ACTIVATION,
        "spreads": 1,
        "squares": 1,
        "reduces": 1,
        "pad_lanes": range(MULTIPLIERS),
    }
)
"""`weights` counts a job's pairs of weight words.

A step whose `y` and `x` lie outside `height` and `width` is padding, and reads nothing. `short_job` leaves
out the last job's second block. In Winograd mode `short_row` and `short_column` leave out the second half of
the last tiles.

With `spreads`, lane 0 of the word from `second` serves every channel. With `squares`, each tap of a SUM is
its own weight.

`reduces` joins a SUM or a MAXIMUM across the multipliers, into lane 0 of one word. There is one job, and its
kernel columns visit the blocks. In a pixel's last step the top `pad_lanes` multipliers get padding, and
`short_job` leaves out that step's partner alone.
"""
