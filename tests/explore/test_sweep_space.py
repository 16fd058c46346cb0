import numpy as np
import pytest
from board_files import ZYNQ_7045, saved

from accelc.boards.board import load_board
from accelc.boards.sizing import fits
from accelc.compiler.explore.folder import architecture_name
from accelc.compiler.explore.points import undominated
from accelc.compiler.explore.space import default_space, given_space
from accelc.errors import InputError
from accelc.hw.architecture import ALLOWED

BOARD = load_board("ax7z020")


def test_the_default_space_scales_with_the_board(tmp_path):
    for board, widest in ((BOARD, 24), (load_board(saved(tmp_path / "large.toml", ZYNQ_7045)), 64)):
        space = default_space(board)
        assert 200 <= len(space) == len(set(map(architecture_name, space))) < 300
        assert board.architecture in space and all(fits(point, board.chip) for point in space)
        assert max(point.array_outputs for point in space) == widest
        varied = {name for name in ALLOWED if len({getattr(point, name) for point in space}) > 1}
        assert varied == set(ALLOWED) - {"clock_mhz"}


@pytest.mark.parametrize(
    ("name", "given", "values"),
    [
        ("array_outputs", "10..33", [16, 24, 32]),
        ("scratchpad_kib", "64..200:64, 16,64", [16, 64, 128, 192]),
        ("dense_winograd", "True,false", [False, True]),
        ("clock_mhz", range(100, 151, 50), [100, 150]),
    ],
)
def test_ways_to_give_a_range(name, given, values):
    assert [getattr(point, name) for point in given_space(BOARD.architecture, {name: given})] == values


def test_switches_give_way_unless_they_are_given():
    [narrow] = given_space(BOARD.architecture, {"array_inputs": "8"})
    assert (narrow.paired_products, narrow.dense_winograd, narrow.depthwise_winograd) == (False, True, True)
    space = given_space(BOARD.architecture, {"array_inputs": "8,16", "paired_products": "true,false"})
    assert [(p.array_inputs, p.paired_products) for p in space] == [(8, False), (16, False), (16, True)]


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ({"lanes": "8"}, "lanes is not a parameter"),
        ({"array_outputs": "8,22"}, "array_outputs cannot be 22: the nearest value that works is 24"),
        ({"array_outputs": "8-32"}, "not a value or a range"),
        ({"array_outputs": "32..8"}, "holds no value"),
        ({"scratchpad_kib": "16..999999999:16"}, "cannot be 1040"),
        ({"dense_winograd": "1"}, "true or false"),
        ({"array_inputs": "8", "paired_products": "true"}, "array_inputs cannot be 8 with paired_products"),
        ({"clock_mhz": "25..250", "scratchpad_kib": "16..1024", "axi_ports": "1..4"}, "43,392 points"),
    ],
)
def test_a_bad_range(ranges, cause):
    with pytest.raises(InputError, match=cause):
        given_space(BOARD.architecture, ranges)


def test_the_front_is_what_its_definition_says():
    rows = [tuple(row) for row in np.random.default_rng(0).integers(0, 6, (150, 4)).tolist()]
    beaten = [any(other != row and min(np.subtract(row, other)) >= 0 for other in rows) for row in rows]
    assert undominated(rows + rows) == 2 * [not mark for mark in beaten]
    assert undominated([]) == []
