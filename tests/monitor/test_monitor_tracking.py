"""The tracker, on boxes as an imperfect detector gives them."""

import numpy as np
import pytest

from accelc.models.monitor.feeds import Frame
from accelc.models.monitor.geometry import View
from accelc.models.monitor.tracking import LapMemory, Sighting, Tracker

SIZE = 600, 600
VIEW = View(0, "left", 0.001)


def follow(boxes_at, metres, step=0.05, believed=1.0):
    """`boxes_at(frame)` lists (class, position, across, side). Yields each track as it is reported."""
    tracker = Tracker(min_frames=2)
    for number in range(round(metres / step)):
        travelled, sightings = number * step, []
        visible = VIEW.patch((0, 0, *SIZE), SIZE, travelled * believed)
        for category, position, across, side in boxes_at(number):
            centre = np.array([position - travelled + 0.3, across])
            box = np.clip(1000 * np.hstack([centre - side / 2, centre + side / 2]), 0, 600).tolist()
            if box[2] - box[0] > 300 * side:
                patch = VIEW.patch(box, SIZE, travelled * believed)
                record = {"class": category, "score": 0.8, "box": box}
                sightings.append(Sighting(patch, visible, Frame(number, 0, None), record))
        yield from tracker.update(visible, sightings)
    yield from tracker.finish()


@pytest.mark.parametrize("seed", range(10))
def test_jitter_misses_wrong_classes_and_a_wrong_speed(seed):
    rng = np.random.default_rng(seed)
    defects = [(0, 0.6 + 0.35 * index, rng.uniform(0.1, 0.5), rng.uniform(0.08, 0.14)) for index in range(12)]

    def boxes_at(_):
        return [
            (int(rng.random() < 0.1), *(place + rng.normal(0, 0.003, 3)))
            for _, *place in defects
            if rng.random() > 0.3
        ]

    found = sorted(track.best.patch.along.middle / 1.05 for track in follow(boxes_at, 5, believed=1.05))
    assert found == pytest.approx([defect[1] for defect in defects], abs=0.04)


def test_a_flicker_is_no_defect_unless_it_had_no_second_chance():
    def boxes_at(number):
        return [(0, 0.6, 0.3, 0.1)] * (number == shown)

    shown = 12
    assert not list(follow(boxes_at, 2))
    shown = 1
    assert len(list(follow(boxes_at, 2, step=0.55))) == 1


def test_a_tear_inside_wear_is_its_own_defect():
    tracks = follow(lambda _: [(0, 1, 0.3, 0.4), (1, 1, 0.3, 0.08)], 2)
    assert sorted(track.category for track in tracks) == [0, 1]


def test_laps_forgive_drift_but_not_new_damage():
    old = [(0, 1 + 4 * lap, 0.3, 0.1) for lap in range(8)]
    neighbour, worse = (0, 9.14, 0.3, 0.05), (1, 29, 0.3, 0.1)
    memory, new = LapMemory(4), []
    for track in follow(lambda _: [*old[:-1], neighbour, worse], 30, step=0.1, believed=1.008):
        known = memory.recognize(track)
        new += [track.best.patch.along.middle / 1.008] * (known is None)
        memory.remember(known or len(new), track)
    assert new == pytest.approx([1, 9.14, 29], abs=0.02)
