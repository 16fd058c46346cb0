"""Architecture parameters, instruction set, register map and RTL."""
