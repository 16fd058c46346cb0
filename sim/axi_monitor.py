"""Checks, under cocotb, the rules that an AXI master must keep. The C++ harness has its own checks."""

from collections import deque
from collections.abc import Callable
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

LONGEST_BURST = 16
BEAT_BYTES = 8
PAGE_BYTES = 4096
_REQUEST = ("id", "addr", "len", "size", "burst", "cache", "prot")
PAYLOADS = {"ar": _REQUEST, "aw": _REQUEST, "w": ("data", "strb", "last")}


class AxiMonitor:
    """Start it after reset. `complain` gets each broken rule."""

    def __init__(self, dut: Any, port: int, complain: Callable[[str], None]) -> None:
        self.dut, self.port, self.complain = dut, port, complain
        self.announced: deque[int] = deque()
        self.sent: deque[int] = deque()
        self.beats = 0
        for channel in PAYLOADS:
            cocotb.start_soon(self._watch(channel))

    def _pin(self, name: str) -> Any:
        return getattr(self.dut, f"m{self.port}_axi_{name}")

    def _require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self.complain(f"port m{self.port}: {otherwise}")

    async def _watch(self, channel: str) -> None:
        valid, ready = self._pin(f"{channel}valid"), self._pin(f"{channel}ready")
        pins = {name: self._pin(channel + name) for name in PAYLOADS[channel]}
        waiting = None
        while True:
            await RisingEdge(self.dut.clk)
            offered = {name: int(pin.value) for name, pin in pins.items()} if valid.value else None
            verb = "changed" if offered else "dropped valid"
            self._require(waiting in (None, offered), f"{channel.upper()} {verb} before ready")
            waiting = None if ready.value else offered
            if offered is None:
                await RisingEdge(valid)
            elif waiting is None:
                self._transfer(channel, offered)

    def _transfer(self, channel: str, payload: dict[str, int]) -> None:
        if channel == "w":
            self.beats += 1
            if payload["last"]:
                self.sent.append(self.beats)
                self.beats = 0
        else:
            address, beats = payload["addr"], payload["len"] + 1
            for holds, otherwise in (
                (beats <= LONGEST_BURST, "is longer than 16 beats"),
                (1 << payload["size"] == BEAT_BYTES, "has beats that are not 64 bits"),
                (payload["burst"] == 1, "is not an incrementing burst"),
                (address % BEAT_BYTES == 0, "is not aligned to its beats"),
                (address % PAGE_BYTES + beats * BEAT_BYTES <= PAGE_BYTES, "crosses a 4 KiB boundary"),
            ):
                self._require(holds, f"the {channel.upper()} burst at {address:#x} {otherwise}")
            if channel == "aw":
                self.announced.append(beats)
        if self.announced and self.sent:
            beats, sent = self.announced.popleft(), self.sent.popleft()
            self._require(beats == sent, f"WLAST is wrong on beat {sent} of {beats}")
