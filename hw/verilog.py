"""The core as Verilog."""

import os

from amaranth.back import verilog

from accelc.hw.architecture import Architecture
from accelc.hw.rtl.core import Core
from accelc.hw.rtl.flat_ports import FlatPorts

TOP = "accelc_core"


def generate_verilog(architecture: Architecture) -> str:
    """The same text on every machine, since simulators and synthesis reports are cached by its hash."""
    # Otherwise Amaranth would prefer any Yosys on PATH, whose version shows in the text.
    os.environ["AMARANTH_USE_YOSYS"] = "builtin"
    return verilog.convert(FlatPorts(Core(architecture)), name=TOP, emit_src=False, strip_internal_attrs=True)
