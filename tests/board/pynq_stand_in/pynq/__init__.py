"""PYNQ's own MMIO, allocate and PynqBuffer, from the source in $PYNQ_SOURCE, on the simulated core.

Overlay needs a real FPGA manager, so here it only checks its files, and its arguments against that source.
"""

import ast
import mmap
import os
import struct
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np

SOURCE = Path(os.environ["PYNQ_SOURCE"])
CORE_ADDRESS = 0x43C0_0000
PHYSICAL_ADDRESS = 0x1684_9F00
POLLS_BEFORE_THE_END = 3


def ask(request, first=0, second=0):
    os.write(int(os.environ["CORE_REQUESTS"]), struct.pack("3I", ord(request), first, second))
    return struct.unpack("I", os.read(int(os.environ["CORE_REPLIES"]), 4))[0]


class Registers:
    """The simulation is far slower than the driver's clock allows, so a frame ends within a few reads."""

    reads = 0

    def __getitem__(self, index):
        self.reads += 1
        while self.reads > POLLS_BEFORE_THE_END and ask("T", 0):
            ask("T", 5000)
        return np.uint32(ask("R", 4 * index))

    def __setitem__(self, index, value):
        self.reads = 0
        ask("W", 4 * index, int(value))


class SimulatedDevice:
    loaded = False

    def has_capability(self, name):
        return name == "MEMORY_MAPPED"

    def mmap(self, address, length):
        assert self.loaded, "a board would hang: no bitstream is loaded"
        assert (address, length) == (CORE_ADDRESS, 0x1000)
        return Registers()

    def allocate(self, shape, dtype):
        assert self.loaded, "pynq has no memory to give before an overlay is loaded"
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        ask("A", PHYSICAL_ADDRESS, size)
        view = mmap.mmap(int(os.environ["CORE_VIEW"]), size)
        return buffer.PynqBuffer(
            shape, dtype, bo=1, device=self, buffer=view, device_address=PHYSICAL_ADDRESS, coherent=False
        )

    def flush(self, bo, offset, pointer, size):
        ask("F", offset, size)

    def invalidate(self, bo, offset, pointer, size):
        ask("I", offset, size)


def _overlay_signature():
    classes = (node for node in ast.parse((SOURCE / "overlay.py").read_text()).body)
    overlay = next(node for node in classes if getattr(node, "name", "") == "Overlay")
    constructor = next(node for node in overlay.body if getattr(node, "name", "") == "__init__")
    return eval(f"lambda {ast.unparse(constructor.args)}: locals()")


class Overlay:
    def __init__(self, *positional, **named):
        given = _overlay_signature()(self, *positional, **named)
        assert isinstance(given["bitfile_name"], str) and given["download"]
        if not os.path.isfile(given["bitfile_name"]):
            raise OSError("no such bitstream")
        # As BitstreamHandler.get_parser does: it then gives the .bit to a parser that refuses it.
        if Path(given["bitfile_name"]).with_suffix(".xsa").exists():
            raise Exception(f"{given['bitfile_name']} is not a valid input")
        device.loaded = True


device = SimulatedDevice()
server = SimpleNamespace(Device=SimpleNamespace(active_device=device))
sys.modules.update(
    {"pynq.pl_server": server, "pynq.pl_server.device": server, "pynq.ps": SimpleNamespace(ON_TARGET=False)}
)
__path__ = [str(SOURCE)]
buffer = import_module("pynq.buffer")
# pynq is for NumPy 1. In NumPy 2 every array has a `device` that cannot be set.
buffer.PynqBuffer.device = None
allocate, MMIO = buffer.allocate, import_module("pynq.mmio").MMIO
