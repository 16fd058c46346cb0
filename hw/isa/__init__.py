"""The instruction set. Each layout is at once the hardware's view, the encoder and the disassembler."""
