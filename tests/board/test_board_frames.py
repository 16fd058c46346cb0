"""Both drivers on the Verilated core, behind a cache that nothing keeps coherent."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from onnx_models import Net
from simulated_board import (
    ARM_GCC,
    CORTEX_A9,
    HERE,
    box_rows,
    c_program,
    editing_header,
    execute,
    failures,
    joined_floats,
    numbers,
    on_pynq_board,
    probe,
    tool,
    with_pynq,
)
from small_builds import NAMES, compiled, copy_for_board, picture, save

import accelc
from accelc import models
from accelc.boards.image_format import IMAGE_FILE, BoardImage
from accelc.hw.architecture import WORD_BYTES
from accelc.models.belt_picture import belt_picture


def assert_c_matches(build, image, scratch):
    expected = accelc.run(build, image)
    lines = probe(
        f"open={build}",
        f"picture={image}",
        "run",
        f"get-outputs={scratch / 'out'}",
        "detect=0.25",
        defect="none",
    )
    assert not failures(lines) and expected.detections
    assert np.array_equal(np.fromfile(scratch / "out", np.float32), joined_floats(expected.outputs.values()))
    assert numbers(lines, "box") == pytest.approx(box_rows(expected.detections), abs=1e-3)
    return numbers(lines, "counts")[0]


def assert_pynq_matches(build, inputs, scratch):
    expected = accelc.run(build, inputs)
    card = copy_for_board(build, scratch / "on the board")
    result = on_pynq_board(
        card, "run", card, inputs, "--backend", "board", "-o", "out.npz", "--json", folder=scratch
    )
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    with np.load(scratch / "out.npz") as outputs:
        assert list(outputs) == list(expected.outputs)
        assert all(np.array_equal(outputs[name], values) for name, values in expected.outputs.items())
    assert found["detections"] == expected.detections
    return found


def test_ecsmv3_yolo_goes_from_a_picture_to_the_same_boxes(tmp_path):
    build, image = tmp_path / "build", save(tmp_path / "belt.bmp", belt_picture()[:300])
    accelc.compile(Path(models.__path__[0], "pretrained/ecsmv3-yolo-belt.onnx"), output=build)
    (build / "vivado/accelc.bit").touch()
    cycles, _ = assert_c_matches(build, image, tmp_path)
    found = assert_pynq_matches(build, image, tmp_path)
    assert "Tear" in {box["name"] for box in found["detections"]}
    assert found["cycles"] == pytest.approx(cycles, rel=0.02)


def test_the_c_runtime_matches_on_a_small_detector(small_detector, tmp_path):
    assert_c_matches(small_detector, save(tmp_path / "a.bmp", picture(0, 71, 50)), tmp_path)


def test_pynq_runs_a_folder_and_draws_its_boxes(small_detector, tmp_path):
    for seed, name in enumerate(("a.PNG", "b é.bmp", "c.png")):
        save(tmp_path / "my pictures" / name, picture(seed, 40 + 9 * seed, 90 - 30 * seed))
    found = assert_pynq_matches(small_detector, tmp_path / "my pictures", tmp_path)
    assert found["frames"] == 3 and {box["name"] for box in found["detections"]} == set(NAMES)
    assert len(list((tmp_path / "results").glob("*.boxes.jpg"))) == 3


def test_the_installed_command_loads_no_compiler(small_detector, tmp_path):
    image = save(tmp_path / "a.jpg", picture(3, 48, 64))
    result = with_pynq(
        ["-X", "importtime", "-m", "accelc", "run", small_detector, image, "--backend", "board", "--json"],
        tmp_path,
    )
    assert json.loads(result.stdout)["detections"] == accelc.run(small_detector, image).detections
    imported = {line.split()[-1].partition(".")[0] for line in result.stderr.splitlines()}
    assert "pynq" in imported and imported.isdisjoint({"amaranth", "onnx", "onnxruntime", "torch"})


def test_the_bare_metal_example_reads_an_sd_card_on_a_cortex_a9(small_detector, card):
    program = c_program(ARM_GCC, (*CORTEX_A9, "-static"), ["main_standalone.c"], sorted(HERE.glob("bsp/*")))
    images = [
        save(card / "pictures" / name, picture(seed, 60, 45 + seed))
        for seed, name in enumerate(("A.BMP", "b.bmp"))
    ]
    (card / "pictures/notes.txt").touch()
    (card / "pictures/._b.bmp").touch()
    result = execute([tool("qemu-arm"), "-cpu", "cortex-a9", program], defect="none", folder=card)
    assert result.returncode == 0 and "The self-test passed" in result.stdout, result.stdout + result.stderr
    expected = [
        "0:/pictures/{}: {name} {score:.2f} at {:.0f}, {:.0f}, {:.0f}, {:.0f}".format(
            image.name, *box["box"], **box
        )
        for image in images
        for box in accelc.run(small_detector, image).detections
    ]
    assert expected and [line for line in result.stdout.splitlines() if " at " in line] == expected


def test_an_output_that_ends_inside_a_cache_line_is_read_whole(tmp_path):
    net = Net(3)
    build = compiled(tmp_path, net, [net.conv(net.input(1, 4, 3, 5), 8)])
    *_, output = BoardImage(build).tables["tensors"]
    assert (output["offset"] + 3 * 5 * WORD_BYTES) % 32
    assert not failures(probe(f"selftest={build}", defect="none"))


def test_both_run_a_chain_of_programs_with_cpu_operators(small_chain, tmp_path):
    rng = np.random.default_rng(0)
    inputs = {"input": rng.random((1, 4, 6, 10), np.float32), "input1": rng.random((1, 8, 6, 10), np.float32)}
    scores, labels = accelc.run(small_chain, inputs).outputs.values()
    assert len(BoardImage(small_chain).tables["programs"]) > 1

    joined_floats(inputs.values()).tofile(tmp_path / "in")
    lines = probe(
        *(f"selftest={small_chain}", f"open={small_chain}", f"set-inputs={tmp_path / 'in'}"),
        *("run", f"get-outputs={tmp_path / 'out'}"),
        defect="none",
    )
    assert not failures(lines)
    assert np.fromfile(tmp_path / "out", np.float32) == pytest.approx(
        joined_floats([scores, labels]), abs=1e-3
    )

    np.savez(tmp_path / "in.npz", **inputs)
    assert (
        on_pynq_board(small_chain, "run", small_chain, "in.npz", "-o", "out.npz", folder=tmp_path).returncode
        == 0
    )
    with np.load(tmp_path / "out.npz") as outputs:
        found_scores, found_labels = outputs.values()
    assert found_scores == pytest.approx(scores, abs=1e-3)
    assert found_labels.dtype == labels.dtype and np.array_equal(found_labels, labels)


def test_both_refuse_an_input_that_its_format_cannot_hold(card, tmp_path):
    values = np.full((1, 3, 32, 47), 500, np.float32)
    values.tofile(tmp_path / "in")
    np.save(tmp_path / "in.npy", values)
    [(result, message)] = failures(probe(f"open={card}", f"set-inputs={tmp_path / 'in'}", "run"))
    assert result == "BAD_INPUT" and "holds only" in message
    found = on_pynq_board(card, "run", card, "in.npy", folder=tmp_path)
    assert found.returncode == 2 and "holds only" in found.stderr


def other_architecture(card):
    with editing_header(card) as header:
        header["core_id"] ^= 1


def short_watchdog(card):
    offset = BoardImage(card).header["tables"]["programs"]["first"]
    programs = BoardImage(card).tables["programs"].copy()
    programs["region"]["cycle_limit"] = 100
    with (card / IMAGE_FILE).open("r+b") as file:
        file.seek(offset)
        file.write(programs.tobytes())
    with editing_header(card):
        pass


def other_golden(card):
    stored = bytearray((card / "selftest.bin").read_bytes())
    stored[BoardImage(card).tables["tensors"][-1]["stored"]] ^= 1
    (card / "selftest.bin").write_bytes(stored)
    with editing_header(card) as header:
        header["self_test"]["checksum"] = zlib.crc32(stored)


def short_weights(card):
    (card / "weights.bin").write_bytes((card / "weights.bin").read_bytes()[:-1])


@pytest.mark.parametrize(
    ("damage", "defect", "step", "words"),
    [
        (None, "none", None, "The self-test passed"),
        (short_weights, "none", "files", "weights.bin"),
        (other_architecture, "none", "registers", "the core's ID is"),
        (None, "stuck_bit", "registers", "after 0x00000100 was written"),
        (None, "no_flush", "DDR round trip", "the core stopped with fault"),
        (None, "no_invalidate", "DDR round trip", "that the core copied"),
        (None, "slverr", "DDR round trip", "fault FETCH_ERROR in unit"),
        (None, "silent_ddr", "DDR round trip", "did not finish"),
        (short_watchdog, "none", "stored frame", "fault TIMEOUT"),
        (other_golden, "none", "stored frame", "differ from golden in output 2 of program 1"),
    ],
)
def test_both_self_tests_name_the_first_step_that_fails(card, damage, defect, step, words):
    if damage:
        damage(card)
    result = on_pynq_board(card, "selftest", ".", folder=card, defect=defect)
    assert result.returncode == (1 if step else 0), result.stderr
    for text in (result.stdout + result.stderr, "\n".join(probe(f"selftest={card}", defect=defect))):
        assert words in text
        assert [line for line in text.splitlines() if "FAILED" in line] == [f"{step}: FAILED"] * bool(step)


def test_both_refuse_a_program_for_another_architecture(card, tmp_path):
    other_architecture(card)
    [(result, _)] = failures(probe(f"open={card}", defect="none"))
    found = on_pynq_board(card, "run", card, save(tmp_path / "a.png", picture(0, 8, 8)), folder=tmp_path)
    assert result == "WRONG_CORE" and found.returncode == 2 and "the core's ID is" in found.stderr


def test_the_self_test_names_an_xsa_that_stops_pynq(card):
    (card / "vivado/accelc.xsa").touch()
    result = on_pynq_board(card, "selftest", ".", folder=card)
    assert "bitstream: FAILED" in result.stdout and "no accelc.xsa" in result.stderr


def test_a_new_model_runs_on_another_builds_bitstream(small_detector, card, tmp_path):
    (card / "vivado/accelc.bit").unlink()
    arguments = (card, "run", card, save(tmp_path / "a.png", picture(0, 8, 8)))
    without = on_pynq_board(*arguments, folder=tmp_path)
    assert without.returncode == 2 and "--bitstream" in without.stderr and "Traceback" not in without.stderr
    bitstream = small_detector / "vivado/accelc.bit"
    assert on_pynq_board(*arguments, "--bitstream", bitstream, folder=tmp_path).returncode == 0
