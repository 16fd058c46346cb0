"""The multipliers, their two sets of weights, and the accumulators.

With paired products each DSP forms (a + weight of b) * (b + weight of a) for one lane of the two operand
blocks. Summed down a column, that is the two inner products, plus the sum of a * b, which a last column forms
and the drain subtracts, plus the sum of the weights' own products, which the compiler takes out of the bias.
Without them each input has a row of DSPs to itself.
"""

from collections.abc import Iterator

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.rtl.array.layouts import POINTER_BITS, STEP, SUM, WEIGHT_INDEX, operands_layout
from accelc.hw.rtl.pipeline import delayed, register, staged
from accelc.hw.rtl.ports import WORD

CASCADE = signed(48)

# Cycles after a pixel's issue. Row n runs n cycles behind row 0, in step with the cascade.
OPERANDS_READY = 3


def sums_layout(architecture: Architecture) -> data.Layout:
    outputs = data.ArrayLayout(SUM, architecture.array_outputs)
    return data.StructLayout({"outputs": outputs} | ({"excess": SUM} if architecture.paired_products else {}))


class Grid(wiring.Component):
    """`operands` come a cycle after `issues`.

    `load` puts `weights` at `place` in the shadow set, with zeros in the `ignored` lanes. `swap` applies to
    pixels issued after it, and leaves the shadow set at zero.
    """

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.outputs, self.depth = architecture.array_outputs, architecture.accumulator_depth
        super().__init__(
            {
                "issues": In(1),
                "step": In(STEP),
                "operands": In(operands_layout(architecture)).array(architecture.array_taps),
                "load": In(1),
                "place": In(WEIGHT_INDEX),
                "ignored": In(BLOCK),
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
        sums = [register(SUM, "earlier") for _ in range(width // SUM.width)]
        m.d.sync += [
            earlier.eq(Mux(fresh, 0, recall.data.word_select(column, SUM.width)))
            for column, earlier in enumerate(sums)
        ]

        for factors in self._rows(m):
            sums = [self._multiply_add(m, *pair, above) for pair, above in zip(factors, sums, strict=True)]

        cascade = 2 + self.architecture.array_rows
        valid = delayed(m, self.issues, OPERANDS_READY + cascade, reset=True)
        ending = delayed(m, recalling, cascade)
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

    def _rows(self, m: Module) -> Iterator[list[tuple[Value, Value]]]:
        """For each row of DSPs, the two factors of each column."""
        taps, paired = self.architecture.array_taps, self.architecture.paired_products
        load, place = delayed(m, self.load), delayed(m, self.place)
        loads = Signal(taps * self.outputs)
        m.d.comb += loads.eq(Cat(load & (place == index) for index in range(len(loads))))
        # Starting high, it clears the shadow set before the first pass too.
        swap = Signal(init=1)
        m.d.sync += swap.eq(self.swap)
        loads, swap = (delayed(m, strobe, OPERANDS_READY - 2) for strobe in (loads, swap))

        lag = OPERANDS_READY - 1
        for lane in range(BLOCK):
            word = staged(m, self.weights[lane], "weight", clear=self.ignored[lane])
            word = delayed(m, word, lag - 1)
            for tap in range(1 if paired else taps):
                loads, swap, word = (delayed(m, value) for value in (loads, swap, word))
                if paired:
                    weights = self._weights(m, word, loads, swap)
                    a, b = (delayed(m, block[lane], lag) for block in self.operands)
                    pairs = zip(weights[::2], weights[1::2], strict=True)
                    yield [*((a + of_b, b + of_a) for of_b, of_a in pairs), (a, b)]
                else:
                    weights = self._weights(m, word, loads[taps - 1 - tap :: taps], swap)
                    operand = delayed(m, self.operands[tap][lane], lag)
                    yield [(operand, weight) for weight in weights]
                lag += 1

    @staticmethod
    def _weights(m: Module, word: Value, loads: Value, swap: Value) -> list[Value]:
        shadows = [staged(m, word, "shadow", enable=load, clear=swap) for load in loads]
        return [staged(m, shadow, "active", enable=swap) for shadow in shadows]

    @staticmethod
    def _multiply_add(m: Module, first: Value, second: Value, above: Value) -> Signal:
        """The registers of one DSP48E1: pre-adder or A, B, M and P."""
        product = staged(m, staged(m, first, "left") * staged(m, second, "right"), "product")
        total: Signal = register(CASCADE)
        m.d.sync += total.eq(above + product)
        return total
