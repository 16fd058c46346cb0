"""What travels between the parts of the vector unit."""

from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import Out

from accelc.golden import widths
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.isa.vector import MULTIPLIERS, SLOTS, TILE_WORDS
from accelc.hw.rtl.ports import WORD

PORTS = 2
"""A unit of 8 multipliers leaves the second idle."""
SLOT = range(SLOTS)
TILE_BEATS = widths.BLOCK
MOST_STEPS_LEFT = TILE_BEATS - 1
FACTOR_BITS = widths.BLEND_WEIGHT_FRACTION_BITS + 1


class Kind(enum.Enum, shape=2):
    """What a step's words are."""

    PIXELS = 0
    WEIGHTS = 1
    CHANNELS = 2
    COEFFICIENT = 3
    """A warp's theta at index 0, and then each COEFFICIENT record."""


TAG = data.StructLayout(
    {
        "kind": Kind,
        "index": range(widths.MAX_DEPTHWISE_TAPS),
        "weighted": 1,
        "factor": FACTOR_BITS,
        "maximum": 1,
        "spreads": 1,
        "squares": 1,
        "reduces": 1,
        "pad_lanes": range(MULTIPLIERS),
        "first": 1,
        "finishes": 1,
        "steps_left": range(MOST_STEPS_LEFT + 1),
        "kept": TILE_WORDS,
        "ends_job": 1,
    }
)
"""Pixels are multiplied by `factor`, plus the job's weight number `index` if they are `weighted`.

The step that `finishes` a group of output words says which are `kept`: one for each block, or in Winograd
mode the upper and the lower word of the left column and then of the right one. `ends_job` marks the last of
a job's parameters, and the last of its pixels. `steps_left` counts the steps that follow in the group.
Where there is no time to spare it may be too high.

`spreads`, `squares`, `reduces` and `pad_lanes` are the instruction's, in the steps to which they apply.
"""

STEP = data.StructLayout({"addresses": data.ArrayLayout(ADDRESS_BITS, PORTS), "wanted": PORTS, "tag": TAG})
"""One cycle's reads. A word that is not `wanted` is padding."""

ARRIVAL = wiring.Signature(
    {"valid": Out(1), "tag": Out(TAG), "slot": Out(SLOT), "words": Out(WORD).array(PORTS)}
)

TARGET = data.StructLayout({"addresses": data.ArrayLayout(ADDRESS_BITS, 2), "retires": 1})
"""Where a group's first two words go. Any others go to their right."""

BEAT = data.StructLayout(
    {"winograd": 1, "index": range(TILE_BEATS), "last": 1, "kept": TILE_WORDS, "slot": SLOT, "ends_job": 1}
)
"""One cycle of a group in the output stage: a word or half of one, or one channel of a Winograd tile."""

AXIS_SAMPLE = data.StructLayout({"fraction": widths.BLEND_FRACTION_BITS, "inside": 2})
SAMPLE = data.StructLayout({"offset": ADDRESS_BITS, "x": AXIS_SAMPLE, "y": AXIS_SAMPLE, "owned": 1})
"""Where one pixel of a warp comes from. `inside` has a bit for each of the two neighbours."""
