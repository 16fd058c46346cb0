import json
from dataclasses import replace

import pytest

from accelc.boards.block_ram import map_memory
from accelc.boards.resource_model import WEIGHTS_FILE
from accelc.sim import resource_runs
from accelc.sim.resource_fit import draw, fit, misses
from accelc.sim.resource_runs import RUNS, load_measurements, measure

MEASUREMENTS = load_measurements()
WEIGHTS = json.loads(WEIGHTS_FILE.read_bytes())


@pytest.mark.parametrize(
    ("width", "depth", "bram36"),
    [
        (128, 128, 2),
        (128, 2048, 7.5),
        (128, 16384, 60),
        (378, 1024, 10.5),
        (1386, 512, 19.5),
        (1722, 1024, 48),
    ],
)
def test_block_rams_as_yosys_mapped_these_memories(width, depth, bram36):
    assert map_memory(width, depth).bram36 == bram36


def test_the_weights_come_from_the_runs_that_are_not_held_out():
    assert tuple(measurement.run for measurement in MEASUREMENTS) == RUNS
    refitted = fit([measurement for measurement in MEASUREMENTS if not measurement.run.held_out])
    assert refitted == fit(MEASUREMENTS) and refitted["logic_delay_ns"] == WEIGHTS["logic_delay_ns"]
    for column in ("lut", "lut_memory", "ff"):
        for unit, terms in refitted[column].items():
            assert terms == pytest.approx(WEIGHTS[column][unit], abs=0.2)


def test_the_model_meets_every_run(tmp_path):
    assert sum(measurement.run.held_out for measurement in MEASUREMENTS) >= 4
    assert misses(MEASUREMENTS, WEIGHTS) == []
    last = MEASUREMENTS[-1]
    other = replace(last, used=replace(last.used, dsp=last.used.dsp + 1, lut=2 * last.used.lut))
    assert len(misses([other], WEIGHTS)) == 2
    draw(MEASUREMENTS, WEIGHTS, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_only_runs_whose_verilog_changed_are_repeated(tmp_path, monkeypatch):
    synthesized, text = [], "module one; endmodule"
    monkeypatch.setattr(resource_runs, "MEASUREMENTS_FILE", tmp_path / "runs.json")
    monkeypatch.setattr(resource_runs, "convert", lambda *_: text)
    monkeypatch.setattr(resource_runs, "synthesize", lambda *_: synthesized.append(text) or MEASUREMENTS[0])
    next(measure(RUNS[:2]))
    assert list(measure(RUNS[:2])) == load_measurements() and len(synthesized) == 2
    text = "module two; endmodule"
    list(measure(RUNS[:1]))
    assert len(synthesized) == 3 and len(load_measurements()) == 2
