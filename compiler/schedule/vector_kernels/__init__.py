"""Lowers every layer but Conv and MatMul to the vector unit, and says how long it takes.

`winograd` is for a Depthwise whose window suits it. `source_shapes` follow `op.sources`. Only
`parameter_bytes` and `instruction` need a quantized layer.
"""

from accelc.compiler.schedule.vector_kernels.fields import Band, instruction
from accelc.compiler.schedule.vector_kernels.parameters import parameter_bytes, parameter_words
from accelc.compiler.schedule.vector_kernels.timing import (
    MODE_CHANGE_CYCLES,
    TILE_CYCLES,
    compute_bound,
    instruction_cycles,
    latency,
)

__all__ = [
    "MODE_CHANGE_CYCLES",
    "TILE_CYCLES",
    "Band",
    "compute_bound",
    "instruction",
    "instruction_cycles",
    "latency",
    "parameter_bytes",
    "parameter_words",
]
