"""One program of a build on the simulated core."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from accelc.compiler.build import Build, BuiltPart
from accelc.compiler.checker import writable_bytes
from accelc.compiler.program import Program
from accelc.golden.graph import Array
from accelc.hw.layout import pack_tensor, unpack_tensor
from accelc.sim.frame import FrameResult, simulate


def memory_image(program: Program, words: Mapping[str, Array]) -> bytes:
    """Whatever the program is not given holds garbage, as DDR would."""
    memory = bytearray(np.random.default_rng(0).bytes(program.memory_bytes))
    given = {0: program.instructions, program.weights_offset: program.weights}
    for offset, content in [
        *given.items(),
        *((program.tensor_offsets[name], pack_tensor(words[name])) for name in words),
    ]:
        memory[offset : offset + len(content)] = content
    return bytes(memory)


def run_frame(
    build: Build,
    part: BuiltPart,
    words: Mapping[str, Array],
    backend: str,
    *,
    waveform: Path | None = None,
    trace: bool = False,
) -> FrameResult:
    return simulate(
        build.verilog,
        memory_image(part.program, words),
        build.board,
        backend=backend,
        cycle_limit=part.cycle_limit,
        expected_cycles=part.program.estimated_cycles,
        waveform=waveform,
        trace=trace,
        writable=writable_bytes(part.program, part.graph),
    )


def stored_tensors(part: BuiltPart, memory: bytes) -> dict[str, Array]:
    """Every tensor that lies in DDR, in running order."""
    offsets = part.program.tensor_offsets
    shapes = part.graph.shapes
    return {
        name: unpack_tensor(memory, offsets[name], shape) for name, shape in shapes.items() if name in offsets
    }
