"""Deliberate one-line bugs in the RTL and the scheduler. CI's cases must catch every one."""

from typing import NamedTuple

from accelc.errors import CheckFailed


class Mutation(NamedTuple):
    path: str
    sound: str
    broken: str

    def applied_to(self, source: str) -> str:
        if (count := source.count(self.sound)) != 1:
            raise CheckFailed(f"{self.path} has {self.sound!r} {count} times, not once: update the mutation")
        return source.replace(self.sound, self.broken)


def _scheduler(file: str, sound: str, broken: str) -> Mutation:
    return Mutation(f"compiler/schedule/{file}.py", sound, broken)


def _rtl(file: str, sound: str, broken: str) -> Mutation:
    return Mutation(f"hw/rtl/{file}.py", sound, broken)


MUTATIONS = {
    "overwrite-before-read": _scheduler("hazards", "marks[READ_MARKS[unit]] = number", "pass"),
    "read-one-write-early": _scheduler("hazards", "waits[writer] = last", "waits[writer] = last - 1"),
    "ring-wrap-untracked": _scheduler("hazards", "ring[:, first:, blocks], ring[", "ring["),
    "load-before-last-store": _scheduler("hazards", "int(stored.max())", "int(stored.min())"),
    "table-replaced-in-use": _scheduler("timeline", "{unit: last_use}", "{}"),
    "product-weights-unwaited": _scheduler("timeline", "shape, walk, weight_waits)", "shape, walk, {})"),
    "wait-thought-needless": _scheduler("generate", "count > waited[", "count - 1 > waited["),
    "one-parameter-slot": _scheduler("tasks", "part % extent.parameter_slots *", "0 *"),
    "upsample-misses-rows": _scheduler("tasks", "rows.start // piece.down", "-(-rows.start // piece.down)"),
    "joins-even-rows": _scheduler(
        "array_kernels", "first < 0 and len(columns) % 2 == 1 and", "first < 0 and"
    ),
    "wait-ends-early": _rtl("sequencer", "[wait.unit] >= wait.retired", "[wait.unit] + 1 >= wait.retired"),
    "ring-wraps-late": _rtl("pipeline", "address >= ring.limit", "address > ring.limit"),
    "bound-off-by-one": _rtl("channels", "end >= gate.words", "end > gate.words"),
    "address-drops-valid": _rtl(
        "channels", 'Mux(outside, gate.open, ~pin("ready"))', 'gate.open & ~pin("ready")'
    ),
    "write-left-open": _rtl("channels", "(words.head.valid | blank)", "words.head.valid"),
    "done-before-quiet": _rtl("control", "status.busy & self.gate.quiet", "status.busy"),
    "start-while-busy": _rtl("control", "frame.command.start & self.idle", "frame.command.start"),
    "decerr-named-slverr": _rtl("axi", "decode_error, slave_error)\n", "slave_error, slave_error)\n"),
    "word-used-before-arrival": _rtl(
        "reader",
        "lane.expecting & (lane.cursor == self.arrived)",
        "~lanes[0].expecting & lane.expecting & (lane.cursor == self.arrived)",
    ),
    "store-retires-unanswered": _rtl("transfers", "oldest.ready.eq(answers != 0)", "oldest.ready.eq(1)"),
    "ties-round-down": _rtl("output_stage", "(fine + 1).shift_right(1)", "(fine + 0).shift_right(1)"),
    "wide-value-wraps": _rtl(
        "output_stage", "coarse_lost | fine_lost | exact_lost", "coarse_lost | fine_lost"
    ),
    "operand-not-rounded-to-odd": _rtl("array/feeder", "total[0] | total[1]", "total[1]"),
    "short-pass-not-cooled": _rtl("array/passes", "has_place & ~cooling[0]", "has_place"),
    "pool-pads-with-zero": _rtl("vector/reader", "padding & tag.maximum", "padding & 0"),
    "warp-misses-edge": _rtl("vector/sampler", "between | on_edge | clamp", "between | clamp"),
}
