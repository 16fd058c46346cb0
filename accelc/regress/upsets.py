"""What can go wrong in the frame before the one that is checked, and how that frame must then end."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from numpy.random import Generator

from accelc.compiler.program import Program
from accelc.errors import CheckFailed
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.isa.common import CHUNK_BYTES, OPCODE_BITS, QUEUE_SLOTS
from accelc.hw.isa.queues import assemble, read_queue, run
from accelc.hw.registers import Fault, Unit
from accelc.regress.values import pick
from accelc.sim.frame import Ending, Upset
from accelc.sim.request import ErrorResponse

DRAIN_CYCLES = 20_000
"""For the bursts under way at a fault to end, in the most hostile memory."""
CORRUPT_ENDINGS = (Fault.NONE, Fault.ILLEGAL_INSTRUCTION, Fault.OUT_OF_BOUNDS, Fault.TIMEOUT)


class Frame(NamedTuple):
    """A sound frame of the same program, on other inputs."""

    program: Program
    memory: bytes
    writable: list[range]
    cycle_limit: int


class Trial(NamedTuple):
    upset: Upset
    faults: Collection[Fault]
    units: Collection[Unit] = tuple(Unit)

    def judge(self, ending: Ending) -> str:
        """The ending's name. Raises CheckFailed if the frame must not end so."""
        reset = self.upset.reset_at is not None and ending.cycles >= self.upset.reset_at
        if ending.done == reset or ending.fault not in self.faults or ending.unit not in self.units:
            raise CheckFailed(f"the upset frame must not end as {ending}")
        if ending.cycles > self.upset.cycle_limit + DRAIN_CYCLES:
            raise CheckFailed(f"the upset frame took {ending.cycles:,} cycles to stop")
        return "RESET" if reset else ending.fault.name


def _back_to_back(rng: Generator, frame: Frame) -> Trial:
    return Trial(Upset(frame.memory, frame.cycle_limit), [Fault.NONE])


def _read_error(response: ErrorResponse, rng: Generator, frame: Frame) -> Trial:
    given = range(frame.program.weights_offset, min(span.start for span in frame.writable))
    upset = Upset(frame.memory, frame.cycle_limit, given, response)
    return Trial(upset, [Fault[f"READ_{response}"]], [Unit.LOAD, Unit.WEIGHTS])


def _write_error(response: ErrorResponse, rng: Generator, frame: Frame) -> Trial:
    byte = pick(rng, pick(rng, frame.writable))
    upset = Upset(frame.memory, frame.cycle_limit, range(byte, byte + 1), response)
    # A transposing load may read a few words past the rows that it has waited for.
    return Trial(upset, [Fault[f"WRITE_{response}"], Fault[f"READ_{response}"]], [Unit.STORE, Unit.LOAD])


def _instruction(rng: Generator, program: Program, unit: Unit) -> int:
    """Where one of the unit's instructions starts in its queue."""
    return pick(rng, list(read_queue(program.instructions, unit))).position


def _in_image(unit: Unit, position: int) -> int:
    chunk, byte = divmod(position, CHUNK_BYTES)
    return (chunk * QUEUE_SLOTS + unit) * CHUNK_BYTES + byte


def _fetch_error(rng: Generator, frame: Frame) -> Trial:
    unit = pick(rng, list(Unit))
    byte = _in_image(unit, _instruction(rng, frame.program, unit))
    upset = Upset(frame.memory, frame.cycle_limit, range(byte, byte + 1), pick(rng, ("SLVERR", "DECERR")))
    return Trial(upset, [Fault.FETCH_ERROR], [unit])


def _illegal_opcode(rng: Generator, frame: Frame) -> Trial:
    memory, unit = bytearray(frame.memory), pick(rng, list(Unit))
    memory[_in_image(unit, _instruction(rng, frame.program, unit))] = pick(
        rng, (0, *range(4, 1 << OPCODE_BITS))
    )
    return Trial(Upset(bytes(memory), frame.cycle_limit), [Fault.ILLEGAL_INSTRUCTION], [unit])


def _flipped_bits(rng: Generator, frame: Frame) -> Trial:
    memory = bytearray(frame.memory)
    for _ in range(pick(rng, (2, 4, 16))):
        unit = pick(rng, list(Unit))
        end = list(read_queue(frame.program.instructions, unit))[-1].position
        memory[_in_image(unit, int(rng.integers(end)) if end else 1)] ^= 1 << int(rng.integers(8))
    return Trial(Upset(bytes(memory), 3 * frame.program.estimated_cycles + 2000), CORRUPT_ENDINGS)


def _garbage_fields(rng: Generator, frame: Frame) -> Trial:
    """One unit's instructions keep their opcodes, so it runs whatever the rest says."""
    memory, unit = bytearray(frame.memory), pick(rng, list(Unit))
    starts = [instruction.position for instruction in read_queue(frame.program.instructions, unit)]
    for position in sorted(set(range(starts[-1])) - set(starts)):
        memory[_in_image(unit, position)] = int(rng.integers(256))
    return Trial(Upset(bytes(memory), frame.program.estimated_cycles + 2000), CORRUPT_ENDINGS)


def _starved_store(rng: Generator, frame: Frame) -> Trial:
    """A store asks for more words in DDR than it reads on the chip, and leaves a burst open."""
    words = int(rng.integers(2, 100))
    memory = {"offset": frame.program.weights_offset // WORD_BYTES, "last_word": words - 1}
    walks = {"memory": memory, "scratchpad": {"last_column": rng.integers(words - 1)}}
    program = assemble({Unit.STORE: [run(Unit.STORE, walks)]})
    return Trial(Upset(program + frame.memory[len(program) :], 3000), [Fault.TIMEOUT], [Unit.STORE])


def _short_image(rng: Generator, frame: Frame) -> Trial:
    """SIZE leaves out the last word, or more, of what the frame writes."""
    last = max(frame.writable, key=lambda span: span.stop)
    size = pick(rng, (last.stop - WORD_BYTES, pick(rng, last[::WORD_BYTES]), 0))
    return Trial(Upset(frame.memory[:size], frame.cycle_limit), [Fault.OUT_OF_BOUNDS])


def _early_limit(rng: Generator, frame: Frame) -> Trial:
    return Trial(Upset(frame.memory, int(rng.integers(frame.program.estimated_cycles // 4))), [Fault.TIMEOUT])


def _reset(rng: Generator, frame: Frame) -> Trial:
    cycle = int(rng.integers(frame.program.estimated_cycles))
    return Trial(Upset(frame.memory, frame.cycle_limit, reset_at=cycle), [Fault.NONE])


UPSETS: dict[str, Callable[[Generator, Frame], Trial]] = {
    "back to back": _back_to_back,
    "SLVERR on a read": partial(_read_error, "SLVERR"),
    "DECERR on a read": partial(_read_error, "DECERR"),
    "SLVERR on a write": partial(_write_error, "SLVERR"),
    "DECERR on a write": partial(_write_error, "DECERR"),
    "error on a fetch": _fetch_error,
    "illegal opcode": _illegal_opcode,
    "flipped bits": _flipped_bits,
    "garbage fields": _garbage_fields,
    "starved store": _starved_store,
    "short image": _short_image,
    "early limit": _early_limit,
    "reset": _reset,
}
