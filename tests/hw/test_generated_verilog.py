"""Verilator never runs an `always @*` block that reads nothing, so what that block assigns stays random."""

import re

from amaranth.hdl import Module
from amaranth.lib import wiring

from accelc.boards.board import load_board
from accelc.core_cache import core_verilog
from accelc.hw.verilog import convert

BLOCK = re.compile(r"^  always @\*(?: begin\n((?:    .*\n)*)  end|\n(.*))$", re.MULTILINE)
# Yosys's own trigger is an initial value, which never changes.
TRIGGER = re.compile(r"if \(\\\$auto\$verilog_backend\S* \) begin end")
TARGET = re.compile(r"^.*? = ", re.MULTILINE)
CONSTANT = re.compile(r"\d+'s?[bdh][0-9a-fxz?]+")


def constant_blocks(verilog):
    blocks = ["".join(forms) for forms in BLOCK.findall(verilog)]
    assert len(blocks) == verilog.count("always @*")
    sources = (CONSTANT.sub("", TARGET.sub("", TRIGGER.sub("", block))) for block in blocks)
    return [block for block, read in zip(blocks, sources, strict=True) if not re.search(r"\w", read)]


class PartlyDriven(wiring.Component):
    condition: wiring.In(1)
    flags: wiring.Out(3)

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.flags[0].eq(self.condition)
        with m.If(self.condition):
            m.d.comb += self.flags[1].eq(1)
        return m


def test_the_constant_rest_of_a_partly_driven_signal_is_found():
    assert len(constant_blocks(convert(PartlyDriven(), "top"))) == 1


def test_no_block_of_the_core_assigns_only_a_constant():
    assert constant_blocks(core_verilog(load_board("ax7z020").architecture)) == []
