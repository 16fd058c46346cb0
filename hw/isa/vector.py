"""The vector unit's instruction."""

from amaranth.lib import data

from accelc.hw.isa.common import ACTIVATION, ADDRESS_BITS

VECTOR = data.StructLayout({"parameters": ADDRESS_BITS, "activation": ACTIVATION})
