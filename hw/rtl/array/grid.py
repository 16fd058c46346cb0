"""The multipliers, their two sets of weights, and the accumulators.

Each DSP forms (a + weight of b) * (b + weight of a) for one lane of the two operand blocks. Summed down a
column, that is the two inner products, plus the sum of a * b, which a last column forms and the drain
subtracts, plus the sum of the weights' own products, which the compiler takes out of the bias.
"""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK, WORD_BITS
from accelc.hw.architecture import Architecture
from accelc.hw.rtl.array.layouts import OPERAND_BITS, OPERANDS, POINTER_BITS, STEP, SUM
from accelc.hw.rtl.pipeline import delayed, register
from accelc.hw.rtl.ports import WORD

FACTOR = signed(OPERAND_BITS + 1)
PRODUCT = signed(2 * FACTOR.width)
CASCADE = signed(48)

# Cycles after a pixel's issue. Lane n runs n cycles behind lane 0, in step with the cascade.
OPERANDS_READY = 3
SUMS_READY = OPERANDS_READY + 2 + BLOCK


def sums_layout(architecture: Architecture) -> data.Layout:
    return data.StructLayout({"outputs": data.ArrayLayout(SUM, architecture.array_outputs), "excess": SUM})


class Grid(wiring.Component):
    """`operands` come a cycle after `issues`. `swap` applies to pixels issued after it."""

    def __init__(self, architecture: Architecture) -> None:
        self.outputs, self.depth = architecture.array_outputs, architecture.accumulator_depth
        super().__init__(
            {
                "issues": In(1),
                "step": In(STEP),
                "operands": In(OPERANDS).array(2),
                "shift": In(1),
                "weights": In(WORD),
                "swap": In(1),
                "results_written": Out(POINTER_BITS),
                "result_pointer": In(POINTER_BITS),
                "result": Out(sums_layout(architecture)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width = self.result.shape().size
        m.submodules.accumulators = accumulators = memory.Memory(shape=width, depth=self.depth, init=[])
        m.submodules.results = results = memory.Memory(shape=width, depth=self.depth, init=[])
        keep, recall = accumulators.write_port(), accumulators.read_port()
        finish, drain = results.write_port(), results.read_port()

        recalling = delayed(m, self.step, OPERANDS_READY)
        fresh = delayed(m, recalling.fresh)
        sums = [register(SUM, "earlier") for _ in range(self.outputs + 1)]
        m.d.sync += [
            earlier.eq(Mux(fresh, 0, recall.data.word_select(column, SUM.width)))
            for column, earlier in enumerate(sums)
        ]

        shift, swap = (delayed(m, strobe, OPERANDS_READY - 1) for strobe in (self.shift, self.swap))
        for lane in range(BLOCK):
            shift, swap = delayed(m, shift), delayed(m, swap)
            weights = self._lane_weights(
                m, delayed(m, self.weights[lane], OPERANDS_READY + lane), shift, swap
            )
            a, b = (self._skewed(m, block[lane], lane) for block in self.operands)
            factors = [
                (a + weights[2 * column], b + weights[2 * column + 1]) for column in range(self.outputs)
            ]
            sums = [
                self._multiply_add(m, *pair, above)
                for pair, above in zip([*factors, (a, b)], sums, strict=True)
            ]

        valid = delayed(m, self.issues, SUMS_READY, reset=True)
        ending = delayed(m, recalling, SUMS_READY - OPERANDS_READY)
        totals = Signal(width)
        m.d.comb += [
            totals.eq(Cat(total[: SUM.width] for total in sums)),
            recall.addr.eq(recalling.read_address),
            keep.en.eq(valid & ~ending.final),
            keep.addr.eq(ending.write_address),
            keep.data.eq(totals),
            finish.en.eq(valid & ending.final),
            finish.addr.eq(self.results_written),
            finish.data.eq(totals),
            drain.addr.eq(self.result_pointer),
            self.result.eq(drain.data),
        ]
        m.d.sync += self.results_written.eq(self.results_written + finish.en)
        return m

    def _lane_weights(self, m: Module, incoming: Value, shift: Value, swap: Value) -> list[Value]:
        layout = data.ArrayLayout(signed(WORD_BITS), 2 * self.outputs)
        shadow, active = register(layout.size), register(layout)
        with m.If(shift):
            m.d.sync += shadow.eq(Cat(incoming, shadow))
        with m.If(swap):
            m.d.sync += active.eq(shadow)
        return [active[index] for index in range(layout.length)]

    @staticmethod
    def _skewed(m: Module, operand: Value, lane: int) -> Value:
        skewed: Value = delayed(m, operand, OPERANDS_READY - 1 + lane)
        return skewed

    @staticmethod
    def _multiply_add(m: Module, first: Value, second: Value, above: Value) -> Signal:
        """The registers of one DSP48E1: pre-adder, B, M and P."""
        left, right, product, total = register(FACTOR), register(FACTOR), register(PRODUCT), register(CASCADE)
        m.d.sync += [left.eq(first), right.eq(second), product.eq(left * right), total.eq(above + product)]
        return total
