"""Bit widths that the golden model, the quantizer and the RTL share. docs/arithmetic.md explains them."""

WORD_BITS = 16
ACCUMULATOR_BITS = 42

# The output stage: accumulator -> pre-shift -> wide value -> activation -> post-shift -> word.
PRE_SHIFT_BITS = 5
WIDE_BITS = 24
POST_SHIFT_BITS = 4

TABLE_INDEX_BITS = 9
TABLE_FRACTION_BITS = 8
TABLE_BASE_BITS = 20
TABLE_DELTA_BITS = 14
# A companded table has 16 octaves of 16 segments on each side of zero.
OCTAVE_BITS = 4

# Source coordinates of a warp, in pixels.
COORDINATE_BITS = 40
COORDINATE_FRACTION_BITS = 20
COEFFICIENT_SHIFT_BITS = 5
BLEND_FRACTION_BITS = 14
BLEND_WEIGHT_FRACTION_BITS = 18

# Channels that share one memory word.
BLOCK = 8
# Distinct weights that one channel of a depthwise layer can have.
MAX_DEPTHWISE_TAPS = 64
# Products of two words that one accumulator can sum, with room left for its bias.
MAX_PRODUCT_TERMS = 2040
