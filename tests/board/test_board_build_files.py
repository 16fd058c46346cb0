"""The deployment files in a build, and accelc.pyz away from the core."""

import ast
import json
import shutil
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from simulated_board import failures, on_pynq_board, probe
from small_builds import picture, save

import accelc
from accelc.boards.driver import pictures
from accelc.boards.driver.model import read_programs
from accelc.boards.image_format import BoardImage
from accelc.bundle import bundled_sources
from accelc.compiler.build import DEPLOYMENT_FILE, FILES
from accelc.compiler.inputs.images import read_image
from accelc.errors import InputError


@pytest.fixture
def build(small_detector, tmp_path):
    return shutil.copytree(small_detector, tmp_path / "build")


def test_compiling_again_keeps_vivados_results_and_the_users_files(small_detector, build):
    theirs = [
        build / name
        for name in ("vivado/accelc.bit", "vivado/mine.xdc", "runtime/main.c", "runtime/accelc-board")
    ]
    for path in theirs:
        path.write_text("theirs")
    manifest = json.loads((build / "manifest.json").read_text())
    assert all(name in FILES or DEPLOYMENT_FILE.fullmatch(name) for name in manifest["files"])
    manifest["files"] += ["runtime/retired.c", "vivado/accelc.bit"]
    (build / "manifest.json").write_text(json.dumps(manifest))
    (build / "runtime/retired.c").touch()
    report = accelc.compile(small_detector.parent / "model.onnx", output=build)
    assert all(path.read_text() == "theirs" for path in theirs) and not (build / "runtime/retired.c").exists()
    assert report.as_json()["board_unsupported_ops"] == [] and "on the board" in report.describe()


@pytest.mark.parametrize("name", ["runtime/accelc.h", "vivado"])
def test_compile_replaces_no_file_that_it_did_not_write(small_detector, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("theirs")
    with pytest.raises(InputError, match="is not part of an accelc build"):
        accelc.compile(small_detector.parent / "model.onnx", output=tmp_path)
    assert (tmp_path / name).read_text() == "theirs" and not (tmp_path / "manifest.json").exists()


def test_the_stored_frame_is_no_blank(small_detector):
    image = BoardImage(small_detector)
    (program,), stored = read_programs(image), image.file(image.header["self_test"])
    assert all(
        len(np.unique(tensor.unpack(stored, tensor.stored))) > 100
        for tensor in (*program.inputs, *program.outputs)
    )


def test_the_board_backend_says_what_it_lacks(build, monkeypatch):
    inputs = np.zeros((1, 3, 32, 47), np.float32)
    monkeypatch.setitem(sys.modules, "pynq", None)
    with pytest.raises(InputError, match="needs pynq.*accelc.pyz"):
        accelc.run(build, inputs, backend="board")
    assert accelc.selftest(build).failed_step == "bitstream"
    with pytest.raises(InputError, match="loads no bitstream"):
        accelc.run(build, inputs, bitstream="a.bit")
    (build / "board.bin").unlink()
    with pytest.raises(InputError, match="board.bin.*compile again"):
        accelc.run(build, inputs, backend="board")
    assert accelc.run(build, inputs).frames == 1


def test_the_archive_keeps_to_the_boards_python():
    for name, text in bundled_sources().items():
        assert ast.parse(text, name, feature_version=(3, 10))


def test_recorded_preprocessing_is_refused_by_name(small_detector, variants, tmp_path):
    options = replace(variants.build.options, retinex=(15.0,), denoise=(2.0,))
    build, image = (
        variants.write(tmp_path / "build", variants.image(options)),
        save(tmp_path / "a.bmp", picture(0, 9, 9)),
    )
    [(result, message)] = failures(probe(f"open={build}", f"picture={image}"))
    assert result == "UNSUPPORTED" and "--denoise, --retinex" in message
    found = on_pynq_board(small_detector, "run", build, image, folder=tmp_path, defect=None)
    assert (found.returncode, found.stderr) == (2, f"error: {message}\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.mp4"], "lacks cv2"),
        (["a.yaml"], "lacks yaml"),
        (["a.png"], "as an image"),
        (["missing.png"], "does not exist"),
        (["a.png", "--backend", "golden"], "invalid choice"),
        (["a.png", "--std", "0"], "--std"),
    ],
)
def test_the_archive_refuses_bad_input_in_one_line(small_detector, tmp_path, arguments, words):
    for name in ("a.mp4", "a.yaml", "a.png"):
        (tmp_path / name).write_text("train: x")
    found = on_pynq_board(
        small_detector, "run", small_detector, *arguments, "--json", folder=tmp_path, defect=None
    )
    message = json.loads(found.stdout)["error"]
    assert words in message and (found.returncode, found.stderr) == (2, f"error: {message}\n")


def test_resizing_and_grey_are_opencvs():
    rng = np.random.default_rng(0)
    for seed in range(100):
        height, width, *size = rng.integers(1, 150, 4).tolist()
        pixels = picture(seed, height, width)
        grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        assert np.array_equal(pictures.cvtColor(pixels, pictures.COLOR_BGR2GRAY), grey)
        for own in (pixels, grey):
            assert np.array_equal(pictures.resize(own, size, pictures.INTER_LINEAR), cv2.resize(own, size))


def test_pillow_reads_pictures_as_opencv_does(tmp_path):
    image = Image.fromarray(picture(0, 24, 40))
    turned = Image.Exif()
    turned[0x0112] = 6
    image.save(tmp_path / "turned.jpg", exif=turned, subsampling=0)
    for mode in ("L", "P", "RGBA"):
        image.convert(mode).save(tmp_path / f"{mode}.png")
    save(tmp_path / "deep.png", picture(0, 24, 40)[..., 0].astype(np.uint16) * 257)
    for path in tmp_path.iterdir():
        found = pictures.imdecode(np.fromfile(path, np.uint8), pictures.IMREAD_COLOR)
        # Two JPEG libraries may round differently.
        assert found == pytest.approx(read_image(path).astype(int), abs=2 * (path.suffix == ".jpg")), path
