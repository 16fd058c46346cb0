"""Edits of Amaranth's Verilog that both the build and the simulators make."""

import re

_ZEROED_MEMORY = re.compile(r"^ *initial begin\n(?:.*\] = \d+'h0+;\n)++ *end\n", re.MULTILINE)


def without_memory_contents(verilog: str) -> str:
    """Amaranth zeroes each word of each memory. Nothing depends on that, and Yosys is slow to read it."""
    return _ZEROED_MEMORY.sub("", verilog)
