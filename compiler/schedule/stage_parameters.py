"""A layer's output stage, in the formats that the hardware reads."""

import numpy as np
from amaranth.lib import data
from numpy.typing import ArrayLike

from accelc.golden.graph import Array, OutputStage
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.isa.common import CHANNEL, TABLE_ENTRY


def pack_records(layout: data.StructLayout, **values: ArrayLike) -> Array:
    """Records of up to 64 bits. Each value is taken modulo the size of its field."""
    records = np.zeros(np.broadcast_shapes(*(np.shape(value) for value in values.values())), "<u8")
    for name, value in values.items():
        field = layout[name]
        bits = np.asarray(value).astype(np.int64) & ((1 << field.width) - 1)
        records |= bits.astype(np.uint64) << np.uint64(field.offset)
    return records


def channel_words(bias: ArrayLike, pre_shift: ArrayLike, post_shift: ArrayLike) -> Array:
    """CHANNEL records as uint64, in the shape that the arguments broadcast to."""
    return pack_records(CHANNEL, bias=bias, pre_shift=pre_shift, post_shift=post_shift)


def table_bytes(table: Array) -> bytes:
    words = np.zeros((len(table), WORD_BYTES // 8), "<u8")
    words[:, 0] = pack_records(TABLE_ENTRY, base=table[:, 0], delta=table[:, 1])
    return words.tobytes()


def activation_fields(stage: OutputStage) -> dict[str, int]:
    return {
        "low": int(stage.low),
        "high": int(stage.high),
        "table": int(stage.table is not None),
        "companded": int(stage.companded),
    }
