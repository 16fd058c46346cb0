"""Small models for the board's tests, and board images that vary a build without compiling it again."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
from onnx_models import Net

import accelc
from accelc.compiler.build import load_build
from accelc.compiler.deployment.image import ImageWriter
from accelc.deploying import board_image

NAMES = ["tear", 'pièce %s "$x"', "异物"]
ANCHORS = "4,6,9,5,12,20,24,16"


def compiled(folder, net, outputs, **arguments):
    accelc.compile(net.save(folder / "model.onnx", *outputs), output=folder / "build", **arguments)
    # pynq wants the file to exist, and nothing here reads it.
    (folder / "build/vivado/accelc.bit").touch()
    return folder / "build"


def detector(folder):
    """Two YOLO heads with two anchors each, the coarse one first, on an input of odd width."""
    net = Net(1)
    x = net.op("Relu", net.conv(net.input(1, 3, 32, 47), 8, 3, strides=[2, 2]))
    fine = net.op("Relu", net.conv(x, 16, 3, strides=[2, 2]))
    heads = net.conv(fine, 16, 3, strides=[2, 2]), net.conv(fine, 16)
    options = accelc.image_options(
        color="rgb",
        mean="120,110,100",
        std="60,55,50",
        resize="letterbox",
        decoder="yolo",
        anchors=ANCHORS,
        names=NAMES,
    )
    return compiled(folder, net, heads, options=options)


def chain(folder):
    """Two inputs and two programs, with CPU operators between and after them."""
    net = Net(2)
    x = net.op("Add", net.conv(net.input(1, 4, 6, 10), 8, 3), net.conv(net.input(1, 8, 6, 10), 8))
    x = net.conv(net.op("Mul", net.op("Floor", net.op("Mul", x, 0.01)), net.op("Sin", x)), 12, 3)
    x = net.conv(net.op("Div", x, net.op("Add", net.op("Cos", x), 2.0)), 5, 3)
    rows = net.op("Transpose", net.op("Reshape", x, [1, 5, 60]), perm=[0, 2, 1])
    return compiled(folder, net, [net.op("Softmax", rows), net.op("ArgMax", x, axis=1)], min_sqnr=-100)


def picture(seed, height, width):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 4 + 1, width // 4 + 1, 3), np.uint8)
    noise = np.random.default_rng(seed).integers(0, 32, (height, width, 3), np.uint8)
    return cv2.resize(coarse, (width, height)) ^ noise


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels)[1].tobytes())
    return path


class Variants:
    """Of a build of one program. Their self-tests do not pass."""

    def __init__(self, folder):
        self.build = load_build(folder)
        shapes = self.build.graph.shapes
        self.frame = {name: np.zeros(shape, np.int16) for name, shape in shapes.items()}

    def image(self, options=None, **interface):
        part = replace(self.build.parts[0], interface=replace(self.build.interface, **interface))
        build = replace(self.build, parts=(part,), options=options or self.build.options)
        return ImageWriter(build, [self.frame])

    def write(self, folder, image):
        folder.mkdir()
        for name in ("program.bin", "weights.bin"):
            (folder / name).symlink_to(self.build.folder / name)
        for name, content in board_image(image).items():
            (folder / name).write_bytes(content)
        return folder


def copy_for_board(build, folder):
    """Only what docs/board.md tells a user to copy."""
    return shutil.copytree(
        build, folder, ignore=shutil.ignore_patterns("*.npz", "*.json", "*.onnx", "*.v", "runtime")
    )
