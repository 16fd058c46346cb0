"""Simulation with Verilator and cocotb, and synthesis with Yosys."""
