"""The C runtime without a core: its loader, pictures, decoders and Linux hooks."""

import fcntl
import itertools
import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from onnx_models import Net
from PIL import Image
from simulated_board import (
    ARM_GCC,
    CORTEX_A9,
    c_program,
    editing_header,
    execute,
    failures,
    numbers,
    probe,
    resealed,
    tool,
)
from small_builds import Variants, compiled, picture, save

import accelc
from accelc.boards.image_format import CHECKED_FROM, HEADER, IMAGE_FILE, BoardImage
from accelc.compiler.inputs.preprocessing import Preprocessor
from accelc.compiler.inputs.samples import picture_sample
from accelc.errors import InputError
from accelc.hw.registers import STATUS, Register
from accelc.models.decoders import class_scores, detect


def with_contents(card, folder, name, contents):
    """A build for each content of one file."""
    builds = [folder / f"{name}{place}" for place in range(len(contents))]
    for build, content in zip(builds, contents, strict=True):
        build.mkdir()
        for other in {path.name for path in card.glob("*.bin")} - {name}:
            (build / other).symlink_to(card / other)
        (build / name).write_bytes(content)
    return builds


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]


@pytest.mark.parametrize("name", [IMAGE_FILE, "program.bin", "weights.bin"])
def test_both_loaders_refuse_truncated_and_corrupt_files(card, tmp_path, name):
    content = (card / name).read_bytes()
    places = [*range(20), HEADER.itemsize, *np.linspace(20, len(content) - 1, 25, dtype=int).tolist()]
    damaged = [
        content + b"\0",
        *(content[:size] for size in places),
        *(flipped(content, place) for place in places),
    ]
    builds = with_contents(card, tmp_path, name, damaged)
    refusals = failures(probe(*(f"open={build}" for build in builds)))
    assert len(refusals) == len(builds) and all(message.startswith(name) for _, message in refusals)
    assert {result for result, _ in refusals} <= {"DAMAGED", "UNSUPPORTED"}
    for build in builds:
        with pytest.raises(InputError, match=name):
            image = BoardImage(build)
            for kind in ("instructions", "weights"):
                image.file(image.tables["programs"][0][kind])


def test_a_missing_file_and_another_version_are_named(card):
    (card / "weights.bin").unlink()
    assert failures(probe(f"open={card}"))[0][0] == "NO_FILE"
    with editing_header(card) as header:
        header["version"] += 1
    assert "format version 2" in failures(probe(f"open={card}"))[0][1]
    with pytest.raises(InputError, match="format version 2"):
        BoardImage(card)


@pytest.mark.parametrize("fixture", ["small_detector", "small_chain"])
def test_a_wrong_image_with_a_right_checksum_stays_in_bounds(fixture, request, tmp_path):
    """Each is refused, or runs a whole frame that the sanitizers find nothing in."""
    build, rng = request.getfixturevalue(fixture), np.random.default_rng(0)
    words, tables = np.fromfile(build / IMAGE_FILE, "<u4"), BoardImage(build).header["tables"]
    in_header = range(CHECKED_FROM // 4, HEADER.itemsize // 4)
    in_tables = rng.choice(np.arange(in_header.stop, tables["round_trip"]["first"] // 4), 250)
    contents = []
    for place in [*in_header, *in_header, *in_tables]:
        changed, old = words.copy(), int(words[place])
        changed[place] = rng.choice([0, old + 1, old - 1, 2 * old + 9, 2**31 - 1, 2**31, -1]) % 2**32
        contents.append(resealed(changed.tobytes()))
    frame = (f"picture={save(tmp_path / 'a.bmp', picture(0, 9, 9))}", "run", "detect=0.2", "classify")
    builds = with_contents(build, tmp_path, IMAGE_FILE, contents)
    lines = probe(*(command for one in builds for command in (f"open={one}", *frame)))
    refused = sum(line.startswith("failed open") for line in lines)
    assert refused > 100 and refused + len(numbers(lines, "counts")) == len(builds)


def test_pictures_become_exactly_the_hosts_input(variants, tmp_path):
    sizes = [(1, 1), (64, 94), (32, 47), (7, 300), (201, 13), (33, 45), (21, 31), (480, 641)]
    images = [save(tmp_path / f"{seed}.bmp", picture(seed, *size)) for seed, size in enumerate(sizes)]
    images.append(save(tmp_path / "grey.bmp", picture(0, 50, 30)[..., 0]))
    images.append(save(tmp_path / "alpha.bmp", cv2.cvtColor(picture(1, 30, 51), cv2.COLOR_BGR2BGRA)))
    upside_down = bytearray(images[1].read_bytes())
    struct.pack_into("<i", upside_down, 22, -sizes[1][0])
    images.append(tmp_path / "top first.bmp")
    images[-1].write_bytes(upside_down)
    (port,) = variants.build.interface.inputs
    ports = (port, replace(port, shape=(1, 32, 47, 3), channels_last=True))
    choices = itertools.product(("rgb", "bgr", "grey"), ("stretch", "letterbox", "letterbox-corner"), ports)
    commands, expected = [], {}
    for number, (color, resize, port) in enumerate(choices):
        options = replace(variants.build.options, color=color, resize=resize)
        build = variants.write(tmp_path / f"build{number}", variants.image(options, inputs=(port,)))
        commands.append(f"open={build}")
        for image in images:
            commands += [f"picture={image}", f"get-inputs={build / image.stem}"]
            expected[build / image.stem] = Preprocessor([port], options)(cv2.imread(str(image)))[0][port.name]
    assert not probe(*commands)
    for path, values in expected.items():
        assert np.array_equal(np.fromfile(path, np.float32), values.ravel()), path


def test_a_grey_model_with_one_channel(tmp_path):
    net, options = Net(), accelc.image_options(mean=100, std=70)
    build = compiled(tmp_path, net, [net.conv(net.input(1, 1, 10, 12), 8, 3)], options=options)
    image = save(tmp_path / "a.bmp", picture(0, 31, 17))
    lines = probe(f"open={build}", f"picture={image}", f"get-inputs={tmp_path / 'in'}", "detect=0.5")
    expected, _ = Preprocessor(Variants(build).build.interface.inputs, options)(cv2.imread(str(image)))
    assert np.array_equal(np.fromfile(tmp_path / "in", np.float32), expected["input"].ravel())
    assert failures(lines) == [("UNSUPPORTED", "the build has no decoder: compile with --decoder")]


def test_bad_pictures_are_refused(card, tmp_path):
    content = save(tmp_path / "a.bmp", picture(0, 5, 7)).read_bytes()
    Image.fromarray(picture(0, 5, 7)).quantize().save(tmp_path / "palette.bmp")
    bad = [content[:size] for size in range(1, len(content), 7)] + [(tmp_path / "palette.bmp").read_bytes()]
    for offset, value in itertools.product((10, 18, 22, 28, 30), (2**31, 2**31 - 1, 70_000)):
        bad.append(content[:offset] + struct.pack("<I", value) + content[offset + 4 :])
    for number, one in enumerate(bad):
        (tmp_path / f"{number}.bmp").write_bytes(one)
    lines = probe(f"open={card}", *(f"picture={tmp_path}/{number}.bmp" for number in range(len(bad))))
    assert [result for result, _ in failures(lines)] == ["BAD_INPUT"] * len(bad)


def decoding(variants, folder, decoder, outputs):
    """A build whose outputs are these constants."""
    net = Net()
    names = [net.op("Identity", values) for values in outputs]
    options = replace(variants.build.options, decoder=decoder)
    image = variants.image(options, tail=net.model(*names).SerializeToString(), output_names=tuple(names))
    return variants.write(folder / "build", image), options, dict(zip(names, outputs, strict=True))


def rows(rng, count, fields):
    return np.hstack(
        [rng.uniform(0, 47, (count, 2)), rng.uniform(15, 30, (count, 2)), rng.random((count, fields))]
    )


DETECTORS = {
    "yolo heads": ("yolo", lambda rng: [rng.normal(size=(1, 16, 4, 6)), rng.normal(size=(1, 16, 8, 12))]),
    "yolov5 heads": ("yolov5", lambda rng: [rng.normal(size=(1, 14, 8, 12)), rng.normal(size=(1, 14, 4, 6))]),
    "five axes": ("yolov5", lambda rng: [rng.normal(size=(1, 2, 2, 3, 9)), rng.normal(size=(1, 2, 4, 6, 9))]),
    "decoded": ("yolov5", lambda rng: [rng.normal(size=(1, 2, 2, 3, 9)), rows(rng, 300, 4)[None]]),
    "yolox": ("yolox", lambda rng: [rng.random((1, 24 + 6 + 2, 8))]),
    "ultralytics": ("ultralytics", lambda rng: [rows(rng, 200, 2).T[None]]),
    "ties and too many": ("ultralytics", lambda rng: [rows(rng, 4000, 9).round(1).T[None]]),
}


@pytest.mark.parametrize("kind", DETECTORS)
def test_boxes_are_the_hosts(variants, tmp_path, kind):
    decoder, make = DETECTORS[kind]
    arrays = [values.astype(np.float32) for values in make(np.random.default_rng(1))]
    build, options, outputs = decoding(variants, tmp_path, decoder, arrays)
    ports, pixels = variants.build.interface.inputs, picture(0, 90, 70)
    sample = picture_sample("", pixels, Preprocessor(ports, options))
    for own, confidence in ((sample, 0.0), (sample, 0.5), (replace(sample, picture=None), 0.5)):
        given = [f"picture={save(tmp_path / 'a.bmp', pixels)}"] * (own.picture is not None)
        found = numbers(probe(f"open={build}", *given, "run", f"detect={confidence}"), "box")
        expected = detect(outputs, ports[0].image_shape, options, own, confidence)
        assert len(found) and found == pytest.approx(
            np.column_stack([expected.classes, expected.scores, expected.boxes]), abs=1e-3
        )


@pytest.mark.parametrize("scores", [[0.1, 0.7, 0.2], [-3.0, 1.5, 2.0, 0.0]])
def test_the_class_is_the_hosts(variants, tmp_path, scores):
    build, _, outputs = decoding(
        variants, tmp_path, "classes", [np.ones((1, 2, 2), "f"), np.array([scores], "f")]
    )
    expected = class_scores(outputs)
    assert numbers(probe(f"open={build}", "run", "classify"), "class")[0] == pytest.approx(
        [expected.argmax(), expected.max()]
    )


def test_a_decoder_that_does_not_suit_is_refused_as_on_the_host(variants, tmp_path):
    build, _, _ = decoding(variants, tmp_path, "yolox", [np.ones((1, 7), "f")])
    [(result, message)] = failures(probe(f"open={build}", "run", "detect=0.5"))
    assert result == "UNSUPPORTED" and message.startswith("the yolox decoder needs")


def test_the_linux_example_on_a_cortex_a9_with_files_for_devices(card, tmp_path):
    flags = (*CORTEX_A9, "-static", '-DACCELC_ROOT="."')
    program = [tool("qemu-arm"), c_program(ARM_GCC, flags, ["main_linux.c", "linux_platform.c"])]
    command = [*program, "run", card, save(tmp_path / "a.bmp", picture(0, 32, 47))]
    assert "cannot open the UIO device accelc" in execute(command, folder=tmp_path).stderr

    image, attributes, registers = (
        BoardImage(card),
        "sys/class/u-dma-buf/accelc-buffer",
        np.zeros(1024, "<u4"),
    )
    registers[[Register.ID // 4, Register.STATUS // 4]] = (
        image.header["core_id"],
        STATUS.const({"done": 1}).as_bits(),
    )
    files = {
        **{
            "sys/class/uio/uio0/name": b"gpio\n",
            "sys/class/uio/uio1/name": b"accelc\n",
            "dev/uio1": registers.tobytes(),
        },
        **{
            "dev/accelc-buffer": bytes(1 << 20),
            f"{attributes}/phys_addr": b"0x1f100000\n",
            f"{attributes}/size": b"1048576\n",
        },
        **{
            f"{attributes}/sync_{name}": b""
            for name in ("offset", "size", "direction", "for_cpu", "for_device")
        },
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert execute(command, folder=tmp_path).returncode == 0
    region = image.tables["programs"][0]["region"]
    assert np.fromfile(tmp_path / "dev/uio1", "<u4")[Register.BASE // 4] == 0x1F10_0000 + region["offset"]
    assert (
        (tmp_path / "dev/accelc-buffer")
        .read_bytes()
        .startswith((card / "program.bin").read_bytes(), region["offset"])
    )
    written = {
        name: (tmp_path / attributes / f"sync_{name}").read_text().split()[0]
        for name in ("offset", "direction", "for_cpu", "for_device")
    }
    assert written == {
        "offset": str(image.tables["tensors"][-1]["offset"]),
        "direction": "2",
        "for_cpu": "1",
        "for_device": "1",
    }
    with (tmp_path / "dev/uio1").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another program is using the core" in execute(command, folder=tmp_path).stderr
