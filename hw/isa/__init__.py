"""The instruction set. Each layout is at once the hardware's view, the encoder and the disassembler."""

from accelc.hw.isa.queues import disassemble

__all__ = ["disassemble"]
