"""The AXI-Lite slave behind hw/registers.py."""

from amaranth.hdl import Cat, Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accelc.hw.architecture import WORD_BYTES
from accelc.hw.registers import Register, Unit
from accelc.hw.rtl.axi import AXI_LITE, PAGE_BITS
from accelc.hw.rtl.control import FRAME

BYTE_BITS = exact_log2(WORD_BYTES)


class RegisterFile(wiring.Component):
    """An offset with no register reads as zero and ignores writes. BASE and SIZE apply at the next start."""

    axi: In(AXI_LITE)
    frame: Out(FRAME)
    irq: Out(1)

    def __init__(self, identifier: int) -> None:
        self.identifier = identifier
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        interrupt_enable = Signal()
        base, size, cycle_limit = Signal(32), Signal(32), Signal(32, init=2**32 - 1)
        m.d.comb += [
            self.frame.base_page.eq(base[PAGE_BITS:]),
            self.frame.words.eq(size[BYTE_BITS:]),
            self.frame.cycle_limit.eq(cycle_limit),
        ]
        settings = {Register.BASE: base, Register.SIZE: size, Register.CYCLE_LIMIT: cycle_limit}
        m.d.sync += self.irq.eq(interrupt_enable & self.frame.status.done)
        self._write(m, interrupt_enable, settings)
        self._read(m, interrupt_enable)
        return m

    def _write(self, m: Module, interrupt_enable: Signal, settings: dict[Register, Signal]) -> None:
        axi = self.axi
        writing = Signal()
        m.d.comb += [axi.awready.eq(writing), axi.wready.eq(writing)]
        m.d.sync += [
            writing.eq(axi.awvalid & axi.wvalid & ~writing & ~axi.bvalid),
            axi.bvalid.eq(writing | axi.bvalid & ~axi.bready),
            self.frame.command.eq(0),
        ]
        with m.If(writing), m.Switch(axi.awaddr[2:]):
            with m.Case(Register.CONTROL // 4), m.If(axi.wstrb[0]):
                m.d.sync += self.frame.command.eq(axi.wdata)
            with m.Case(Register.INTERRUPT_ENABLE // 4), m.If(axi.wstrb[0]):
                m.d.sync += interrupt_enable.eq(axi.wdata)
            for offset, setting in settings.items():
                with m.Case(offset // 4):
                    for byte, strobe in enumerate(axi.wstrb):
                        with m.If(strobe):
                            m.d.sync += setting.word_select(byte, 8).eq(axi.wdata.word_select(byte, 8))

    def _read(self, m: Module, interrupt_enable: Signal) -> None:
        axi, frame = self.axi, self.frame
        values = {
            Register.ID: self.identifier,
            Register.STATUS: frame.status,
            Register.INTERRUPT_ENABLE: interrupt_enable,
            Register.BASE: Cat(Const(0, PAGE_BITS), frame.base_page),
            Register.SIZE: Cat(Const(0, BYTE_BITS), frame.words),
            Register.CYCLE_LIMIT: frame.cycle_limit,
            Register.CYCLES: frame.cycles,
            Register.SATURATIONS: frame.saturations,
            **{Register.BUSY + 4 * unit: frame.busy[unit] for unit in Unit},
            **{Register.STALLED + 4 * unit: frame.stalled[unit] for unit in Unit},
        }
        reading = Signal()
        index = Signal.like(axi.araddr[2:])
        m.d.comb += axi.arready.eq(~reading & ~axi.rvalid)
        m.d.sync += [
            reading.eq(axi.arvalid & axi.arready),
            index.eq(axi.araddr[2:]),
            axi.rvalid.eq(reading | axi.rvalid & ~axi.rready),
        ]
        with m.If(reading), m.Switch(index):
            for offset, value in values.items():
                with m.Case(offset // 4):
                    m.d.sync += axi.rdata.eq(value)
            with m.Default():
                m.d.sync += axi.rdata.eq(0)
