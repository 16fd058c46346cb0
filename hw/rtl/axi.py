"""The core's AXI interfaces, seen from the master, and the simpler ports that units reach DDR through."""

from amaranth.hdl import Mux, Value
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.isa.transfer import MEMORY_WALK
from accelc.hw.registers import REGISTER_ADDRESS_BITS, Fault
from accelc.hw.rtl.ports import WORD

BEAT_BITS = 64
OFFSET_BITS = MEMORY_WALK["offset"].width
BURST_WORD_BITS = 3
BURST_WORDS = 1 << BURST_WORD_BITS
"""Two beats a word make AXI3's longest burst. None crosses a multiple of this, so none crosses 4 KiB."""
PAGE_BITS = 12
"""BASE is a whole number of 4 KiB pages."""


class Response(enum.IntEnum, shape=2):
    OKAY = 0
    EXOKAY = 1
    SLVERR = 2
    DECERR = 3


ANSWER = data.StructLayout({"response": 2, "refused": 1})
"""`refused` needs no valid bit: the oldest unanswered burst would leave the image, and is not sent."""


def response_fault(valid: Value, answer: data.View, slave_error: Fault, decode_error: Fault) -> Value:
    error = Mux(answer.response == Response.DECERR, decode_error, slave_error)
    reported = Mux(valid & (answer.response >= Response.SLVERR), error, Fault.NONE)
    return Mux(answer.refused, Fault.OUT_OF_BOUNDS, reported)


def _channel(prefix: str, flow: wiring.Flow, **widths: int) -> dict[str, wiring.Member]:
    members = {prefix + name: flow(width) for name, width in {**widths, "valid": 1}.items()}
    return {**members, f"{prefix}ready": flow.flip()(1)}


_REQUEST = {"id": 1, "addr": 32, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3}

AXI_READ = wiring.Signature(
    _channel("ar", Out, **_REQUEST) | _channel("r", In, id=1, data=BEAT_BITS, resp=2, last=1)
)
AXI_WRITE = wiring.Signature(
    _channel("aw", Out, **_REQUEST)
    | _channel("w", Out, data=BEAT_BITS, strb=BEAT_BITS // 8, last=1)
    | _channel("b", In, id=1, resp=2)
)
AXI = wiring.Signature({**AXI_READ.members, **AXI_WRITE.members})

AXI_LITE = wiring.Signature(
    _channel("aw", Out, addr=REGISTER_ADDRESS_BITS)
    | _channel("w", Out, data=32, strb=4)
    | _channel("b", In, resp=2)
    | _channel("ar", Out, addr=REGISTER_ADDRESS_BITS)
    | _channel("r", In, data=32, resp=2)
)

BURST = data.StructLayout({"offset": OFFSET_BITS, "last_word": BURST_WORD_BITS, "final": 1})
"""`offset` counts words from BASE. `final` marks the last burst of an instruction."""

REQUEST = wiring.Signature({"valid": Out(1), "burst": Out(BURST), "ready": In(1)})
"""Unlike a stream's payload, a request may be withdrawn before it is taken."""

BEAT = wiring.Signature({"valid": Out(1), "data": Out(BEAT_BITS), "last": Out(1), "response": Out(ANSWER)})

MEMORY_READ = wiring.Signature({"request": Out(REQUEST), "beat": In(BEAT)})
"""Beats come in order and cannot be held up, so a unit asks only for what it has room for."""

MEMORY_WRITE = wiring.Signature(
    {
        "request": Out(REQUEST),
        "push": Out(1),
        "word": Out(WORD),
        "room": In(1),
        "sent": In(1),
        "answered": In(1),
        "response": In(ANSWER),
    }
)
"""A unit pushes a burst's words once its request is taken. `sent` pulses by word, `answered` by burst."""
