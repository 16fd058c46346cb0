"""The AXI-Lite register map, and the trace port that simulation reads."""

from amaranth.lib import data, enum


class Unit(enum.IntEnum, shape=3):
    """Each unit runs its own queue of instructions."""

    LOAD = 0
    WEIGHTS = 1
    ARRAY = 2
    DRAIN = 3
    VECTOR = 4
    STORE = 5


class Fault(enum.IntEnum, shape=4):
    """What ended a frame early. The core then starts no burst, and ends those under way without writing."""

    NONE = 0
    ILLEGAL_INSTRUCTION = 1
    FETCH_ERROR = 2
    READ_SLVERR = 3
    READ_DECERR = 4
    WRITE_SLVERR = 5
    WRITE_DECERR = 6
    OUT_OF_BOUNDS = 7
    """A burst would have left the SIZE bytes from BASE. It was not sent."""
    TIMEOUT = 8
    """CYCLES reached CYCLE_LIMIT. The faulty unit is the first that had not finished."""


class Register(enum.IntEnum):
    """Byte offsets. Starting a frame clears every counter."""

    ID = 0x00
    """Equal wherever the same programs run."""
    CONTROL = 0x04
    """Starts a frame, or acknowledges its end."""
    STATUS = 0x08
    """Whether a frame is running or done, and its fault."""
    INTERRUPT_ENABLE = 0x0C
    """Bit 0 lets `done` drive `irq`."""
    BASE = 0x10
    """DDR address of the build's memory image, a multiple of 4096."""
    CYCLES = 0x14
    """Of the last frame."""
    SATURATIONS = 0x18
    """Outputs of the last frame that did not fit 16 bits."""
    SIZE = 0x1C
    """Bytes of the memory image, a multiple of 16. It resets to 0, which refuses every burst."""
    CYCLE_LIMIT = 0x20
    """Ends a frame that takes this long. It resets to 2**32 - 1 and applies at once, so 0 stops a frame."""
    BUSY = 0x40
    """One word for each Unit: cycles in which it did work."""
    STALLED = 0x60
    """One word for each Unit: cycles in which it held an instruction or a wait, and did no work."""


REGISTER_ADDRESS_BITS = 7

CONTROL = data.StructLayout({"start": 1, "acknowledge": 1})
"""`start` is ignored while the core is busy. Either bit clears `done`, and with it the interrupt."""

STATUS = data.StructLayout(
    {"busy": 1, "done": 1, "fault": Fault, "faulty_unit": Unit, "unfinished": len(Unit)}
)
"""`unfinished` has a bit for each Unit that has not reached the end of its queue."""

ACTIVITY = data.StructLayout(
    {
        "busy": len(Unit),
        "array_lacks_weights": 1,
        "array_lacks_operands": 1,
        "array_lacks_drain": 1,
    }
)
"""The `trace_activity` output: what happens in this cycle."""
