"""Who last wrote and who last read each word, and whether an access is sure to come after them."""

from collections.abc import Callable, Sequence

import numpy as np

from accelc.compiler.checker.order import Step
from accelc.errors import CheckFailed
from accelc.golden.graph import Array
from accelc.hw.registers import Unit

MARKS = 8
"""A word's mark is its writer's number * MARKS + its writer's unit, or one of these."""
GIVEN, EMPTY, GUARD = len(Unit), 0, len(Unit) + 1


class Space:
    """Every word starts as a guard, which may be neither read nor written."""

    def __init__(
        self, words: int, readers: Sequence[Unit], in_order: bool, name: Callable[[int], str]
    ) -> None:
        """With `in_order`, a unit's writes come after its own earlier accesses without a wait."""
        self.marks = np.full(words, GUARD, np.int32)
        self.readers = {unit: np.zeros(words, np.int32) for unit in readers}
        self.in_order, self.name = in_order, name

    def require_inside(self, words: Array) -> None:
        if len(words) and (last := int(words.max())) >= len(self.marks):
            raise CheckFailed(f"it reaches {self.name(last)}, which does not exist")

    def read(self, step: Step, words: Array) -> None:
        self.require_inside(words)
        marks = self.marks[words]
        self._refuse(words, (marks == EMPTY) | (marks == GUARD), "reads {}, which nothing has written yet")
        self._require_after_writers(words, marks, step.after, "reads")
        self.readers[step.unit][words] = step.number

    def write(self, step: Step, words: Array) -> None:
        self.require_inside(words)
        marks = self.marks[words]
        self._refuse(words, (marks == GIVEN) | (marks == GUARD), "writes {}, which it must leave alone")
        after = list(step.after)
        if self.in_order:
            after[step.unit] = step.number - 1
        self._require_after_writers(words, marks, after, "writes")
        for unit, reads in self.readers.items():
            numbers = reads[words]
            if (last := numbers.max(initial=0)) > after[unit]:
                self._refuse(
                    words, numbers == last, f"writes {{}} while {unit.name} {last} may still read it"
                )
        self.marks[words] = step.number * MARKS + step.unit

    def _require_after_writers(self, words: Array, marks: Array, after: Sequence[int], verb: str) -> None:
        latest = np.array([*after, 0, 0], np.int32) * MARKS + np.arange(MARKS, dtype=np.int32)
        early = marks > latest.take(marks & MARKS - 1)
        if early.any():
            number, unit = divmod(int(marks[early.argmax()]), MARKS)
            self._refuse(words, early, f"{verb} {{}} while {Unit(unit).name} {number} may still write it")

    def _refuse(self, words: Array, wrong: Array, deed: str) -> None:
        if wrong.any():
            raise CheckFailed("it " + deed.format(self.name(int(words[wrong.argmax()]))))
