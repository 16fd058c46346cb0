from dataclasses import asdict, replace

import pytest
from board_files import ZYNQ_7045, architecture_file, saved
from hypothesis import given, settings
from hypothesis import strategies as st

from accelc.boards.board import load_board, select_board
from accelc.boards.resources import Chip, Resources
from accelc.boards.sizing import fits, if_valid, largest_architecture, nearest_fit
from accelc.errors import InputError
from accelc.hw.architecture import ALLOWED

BOARD = load_board("ax7z020")
ARCHITECTURES = (
    st.fixed_dictionaries({name: st.sampled_from(values) for name, values in ALLOWED.items()})
    .map(if_valid)
    .filter(bool)
)


@pytest.mark.parametrize(("name", "mib", "peak"), [("ax7z020", 1024, 4.264), ("PYNQ-Z2", 512, 2.1)])
def test_the_shipped_boards(name, mib, peak):
    board = load_board(name)
    assert board.budget == Resources(220, 140, 45_000, 12_000, 85_000, 4.0)
    assert (board.ddr_mib, board.ddr_peak_gb_s, board.clock_mhz) == (mib, peak, 150)
    assert board.misfit is None


def test_time_follows_the_clock_of_the_architecture(tmp_path):
    board = select_board("ax7z020", architecture_file(tmp_path / "slow.toml", clock_mhz=100))
    assert board.milliseconds(200_000) == 2
    assert board.ddr_bytes_per_cycle == pytest.approx(0.8 * 42.64)
    assert board.budget.logic_delay_ns == 6


def test_a_board_without_an_architecture_gets_the_largest_that_fits(tmp_path):
    large = load_board(saved(tmp_path / "my board.TOML", "\ufeff" + ZYNQ_7045.replace("\n", "\r\n")))
    assert (large.name, large.misfit) == ("my board", None)
    assert (large.architecture.array_outputs, large.architecture.scratchpad_kib) == (64, 1024)
    largest = largest_architecture(BOARD.chip)
    assert (largest.array_outputs, largest.paired_products, largest.dense_winograd) == (24, True, True)
    assert not fits(replace(largest, scratchpad_kib=largest.scratchpad_kib + 16), BOARD.chip)


def test_a_named_architecture_lies_beside_the_board_file_or_is_shipped(tmp_path):
    architecture_file(tmp_path / "own.toml", array_outputs=40)
    own = load_board(saved(tmp_path / "board.toml", 'architecture = "own.toml"\n' + ZYNQ_7045))
    assert own.architecture.array_outputs == 40
    assert load_board(saved(tmp_path / "copy.toml", BOARD.text)).architecture == BOARD.architecture


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version = 1", "format_version = 2", "format_version = 1 at the top, and has 2"),
        ("dsp = 900", "", "chip.dsp is missing"),
        ("dsp = 900", "dsps = 900", "chip.dsps is not a key"),
        ("dsp = 900", 'dsp = "900"', "chip.dsp is '900': give a whole number"),
        ("dsp = 900", "dsp = 20", "no architecture fits"),
        ("lut = 218600", "lut = 218,600", "line 7"),
        ("mhz = 533", "mhz = 1066", "533 for DDR3-1066"),
        ("mhz = 533", "mhz = nan", "ddr.mhz is nan"),
        ("bits = 32", "bits = 64", "16 or 32"),
        ("xc7z045ffg900-2", "xczu3eg", "a Zynq-7000 part"),
        ("[chip]", 'architecture = "none.toml"\n[chip]', "cannot read the architecture file"),
    ],
)
def test_a_bad_board_file_is_refused_with_the_cause(old, new, cause, tmp_path):
    with pytest.raises(InputError, match=f"the board file .*bad.toml: .*{cause}"):
        load_board(saved(tmp_path / "bad.toml", ZYNQ_7045.replace(old, new)))


def test_a_missing_board(tmp_path):
    with pytest.raises(InputError, match="choose from ax7z020, pynq-z2"):
        load_board("zcu102")
    with pytest.raises(InputError, match="cannot read the board file"):
        load_board(tmp_path / "none.toml")


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"array_outputs": 56}, "array_outputs cannot be 56: the nearest value that works is 24"),
        (
            {"accumulator_depth": 1024},
            "accumulator_depth cannot be 1024: the nearest value that works is 512",
        ),
        ({"scratchpad_kib": 640}, "scratchpad_kib cannot be 640: the nearest value that works is 384"),
        ({"clock_mhz": 250}, "clock_mhz cannot be 250: the nearest value that works is 1"),
    ],
)
def test_the_parameter_that_was_raised_is_named(change, advice):
    assert advice in BOARD.with_architecture(replace(BOARD.architecture, **change)).misfit


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(ARCHITECTURES, st.sampled_from([BOARD.chip, Chip(160, 95, 46_200, 14_400, 92_400)]))
def test_the_advice_fits_and_no_value_nearer_does(architecture, chip):
    changes = nearest_fit(architecture, chip)
    assert (changes == {}) == fits(architecture, chip)
    advised = asdict(architecture) | changes
    assert fits(if_valid(advised), chip)
    for name, value in changes.items():
        old = getattr(architecture, name)
        nearer = (option for option in ALLOWED[name] if abs(option - old) < abs(value - old))
        others = filter(None, (if_valid(advised | {name: option}) for option in nearer))
        assert not any(fits(other, chip) for other in others)
