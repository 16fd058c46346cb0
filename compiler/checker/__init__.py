"""Proves, from a program's bytes alone, that it is safe in every order that the core may run it in.

It shares no code with the scheduler: what each instruction touches follows from hw/isa.
"""

from accelc.compiler.checker.program_check import check_program, writable_bytes

__all__ = ["check_program", "writable_bytes"]
