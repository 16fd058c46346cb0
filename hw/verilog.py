"""The core as Verilog."""

import os
import re

from amaranth.back import verilog
from amaranth.lib import wiring

from accelc.hw.architecture import Architecture
from accelc.hw.rtl.core import Core
from accelc.hw.rtl.flat_ports import FlatPorts

TOP = "accelc_core"

_ZEROED_MEMORY = re.compile(r"^ *initial begin\n(?:.*\] = \d+'h0+;\n)++ *end\n", re.MULTILINE)
_INDEXED_NAME = re.compile(r"\\\S*\[\S*")


def generate_verilog(architecture: Architecture) -> str:
    """The same text on every machine, since simulators and synthesis reports are cached by its hash."""
    return convert(Core(architecture), TOP)


def convert(component: wiring.Component, top: str) -> str:
    # Otherwise Amaranth would prefer any Yosys on PATH, whose version shows in the text.
    os.environ["AMARANTH_USE_YOSYS"] = "builtin"
    text = verilog.convert(FlatPorts(component), name=top, emit_src=False, strip_internal_attrs=True)
    # Amaranth names an array's element `word[3]`, which Yosys's ABC9 flow confuses with bit 3 of `word`.
    text = _INDEXED_NAME.sub(lambda name: name[0].replace("[", "(").replace("]", ")"), text)
    # Amaranth zeroes each word of each memory. Nothing depends on that, and Yosys takes a minute to read it.
    return _ZEROED_MEMORY.sub("", text)
