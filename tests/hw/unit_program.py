"""What the programs of both engines' benches share: buffers, and the check of each retirement."""

from random_layers import TABLE
from unit_bench import run_units

from accelc.compiler.schedule.buffers import Buffer
from accelc.golden.accumulators import accumulate
from accelc.golden.output_stage import finish
from accelc.golden.widths import BLOCK
from accelc.regress.values import fit_stage


class UnitProgram:
    """Instructions with buffers of their own. The last of `drivers` is the one that writes.

    `due` has, for each of its instructions, the addresses that must have been written when it retires.
    """

    def __init__(self, dut, rng, scratchpad, drivers, *, tidy=False):
        self.dut, self.rng, self.scratchpad, self.drivers, self.tidy = dut, rng, scratchpad, drivers, tidy
        self.free, self.saturations, self.due = 0, 0, []

    def allocate(self, count):
        self.free += count
        return self.free - count

    def buffer(self, box, *, wraps=True):
        """Steps are odd if `tidy`, as the scheduler's are never multiples of the banks, and else anything."""
        spare = (0,) * 5 if self.tidy else map(int, self.rng.integers(0, 3, 5))
        extra_rows, blocks_before, columns_before, block_gap, row_gap = spare
        blocks = range(max(box.blocks.start - blocks_before, 0), box.blocks.stop)
        columns = range(
            max(box.columns.start - columns_before, 0), max(box.columns.stop, box.columns.start + 1)
        )
        block_step = (len(columns) + block_gap) | self.tidy
        row_step = (len(blocks) * block_step + row_gap) | self.tidy
        rows = max(len(box.rows), 1) + extra_rows * wraps
        first_row = int(self.rng.integers(rows)) if wraps and not self.tidy else 0
        return Buffer(self.allocate(rows * row_step), rows, blocks, columns, block_step, row_step, first_row)

    def source(self, tensor, box):
        buffer = self.buffer(box)
        self.scratchpad.put(buffer, tensor, box)
        return buffer

    def expect(self, op, tensors, tile):
        """Returns the layer with a bias and a stage that suit these sources, and the buffer for its tile."""
        sums = accumulate(op, tensors)
        op, stage = fit_stage(self.rng, op, sums, TABLE if self.rng.random() < 0.2 else None)
        channels = slice(tile.blocks.start * BLOCK, tile.blocks.stop * BLOCK)
        self.saturations += finish(sums[channels, tile.rows][:, :, tile.columns], op.bias, stage, channels)[1]
        destination = self.buffer(tile)
        self.due.append(self.scratchpad.expect(destination, finish(sums, op.bias, stage)[0], tile))
        return op, stage, destination

    async def run(self, cycle_limit=200_000, each_cycle=None):
        """Returns the cycle in which each instruction retired."""
        retired_at, counted, checked = self.drivers[-1].retired_at, 0, 0

        def check():
            nonlocal counted, checked
            counted += int(self.dut.saturations.value)
            if len(retired_at) > checked:
                assert self.due[checked].isdisjoint(self.scratchpad.expected), f"{checked} retires too soon"
                checked += 1
            if each_cycle:
                each_cycle()

        await run_units(self.dut, self.scratchpad, self.drivers, cycle_limit=cycle_limit, each_cycle=check)
        assert counted == self.saturations
        return retired_at
