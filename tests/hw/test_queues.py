import pytest

from accelc.hw.isa import disassemble
from accelc.hw.isa.common import CHUNK_BYTES, PREFETCH_CHUNKS, QUEUE_SLOTS, Opcode
from accelc.hw.isa.encoding import FieldOverflow
from accelc.hw.isa.queues import assemble, run, wait
from accelc.hw.registers import Unit


def listing(image, unit):
    after = disassemble(image).split(f"{unit.name}:\n")[1]
    return [" ".join(line.split()) for line in after.split(":")[0].splitlines() if line.startswith(" ")]


def test_instructions_come_back_as_text_across_chunks():
    queue = [wait(Unit.STORE, 7), *(run(Unit.ARRAY, {"x": -n, "sweep": {"width": n}}) for n in range(1, 9))]
    image = assemble({Unit.ARRAY: queue})
    runs = [f"{n} run sweep.width={n} x={-n}" for n in range(1, 9)]
    assert listing(image, Unit.ARRAY) == ["wait STORE 7", *runs, "end"]
    assert listing(image, Unit.LOAD) == ["end"]


@pytest.mark.parametrize("waits", [0, 15, 16, 40])
def test_prefetch_stays_inside_the_image(waits):
    image = assemble({Unit.STORE: [wait(Unit.LOAD, 1)] * waits})
    chunk, byte = divmod(waits * 8, CHUNK_BYTES)
    assert image[(chunk * QUEUE_SLOTS + Unit.STORE) * CHUNK_BYTES + byte] == Opcode.END
    assert len(image) == (chunk + 1 + PREFETCH_CHUNKS) * QUEUE_SLOTS * CHUNK_BYTES


def test_an_illegal_word_ends_a_listing():
    image = assemble({Unit.LOAD: [(0xAB0F).to_bytes(8, "little"), wait(Unit.LOAD, 1)]})
    assert listing(image, Unit.LOAD) == ["illegal 0x000000000000ab0f"]


def test_a_count_that_does_not_fit_is_refused():
    with pytest.raises(FieldOverflow, match="retired"):
        wait(Unit.LOAD, 1 << 24)
