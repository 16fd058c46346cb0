# The design uses no pin of the fabric. The processing system and the clocking wizard each bring the
# constraints of their clocks, and build.tcl fails unless the core's clock is among them.

set_property BITSTREAM.GENERAL.COMPRESS TRUE [current_design]
