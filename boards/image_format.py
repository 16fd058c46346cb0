"""board.bin: all that the C runtime and the PYNQ driver know of a build. C's structs are generated from here.

The file is a HEADER and then the TABLES. Every field is 32 bits, little-endian. Texts are offsets in the
`text` table, which starts with the empty one.

The core works in one buffer of `memory_bytes`, and the CPU in an arena of `arena_floats`. A frame takes each
program in turn: its steps, its inputs from the arena to the buffer, the core, its outputs back. The steps of
the `tail` come last.
"""

import enum
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from accelc.errors import InputError
from accelc.golden.graph import Array

IMAGE_FILE = "board.bin"
SELF_TEST_FILE = "selftest.bin"
MAGIC = int.from_bytes(b"ACLC", "little")
FORMAT_VERSION = 1

PAGE_BYTES = 4096
STEP_RANK = 6
VALUE_RANK = 8
MOST_ARENA_FLOATS = 1 << 27


class Operation(enum.IntEnum):
    """What a step makes of its `first` and `second`. From DOT on, it reduces their last axis."""

    COPY = 0
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    DIVIDE = 4
    POWER = 5
    MAXIMUM = 6
    MINIMUM = 7
    EXP = 8
    LOG = 9
    SQRT = 10
    SIGMOID = 11
    TANH = 12
    FLOOR = 13
    SIN = 14
    COS = 15
    DOT = 16
    GREATEST = 17
    PLACE_OF_GREATEST = 18


CHOICES = {
    "color": ("rgb", "bgr", "grey"),
    "resize": ("stretch", "letterbox", "letterbox-corner"),
    "decoder": ("none", "yolo", "yolov5", "yolox", "ultralytics", "classes"),
}
"""The image options that the board side has. The file holds a choice's place."""
PLAIN_OPTIONS = ("mean", "std", "anchors", "names")

U32, I32, F32, CHAR = map(np.dtype, ("<u4", "<i4", "<f4", "S1"))


def _record(*plain: str, **others: Any) -> np.dtype:
    return np.dtype([*((name, U32) for name in plain), *others.items()])


SPAN = _record("first", "count")
FILE = _record("name", "offset", "bytes", "checksum")
"""Another file of the build, and where in the buffer it goes."""
REGION = _record("offset", "bytes", "cycle_limit")
"""One start of the core: its memory image in the buffer."""
PROGRAM = _record(region=REGION, instructions=FILE, weights=FILE, steps=SPAN, inputs=SPAN, outputs=SPAN)
TENSOR = _record(
    "offset",
    "channels",
    "height",
    "width",
    "channel",
    "places",
    "is_model_input",
    "stored",
    low=F32,
    high=F32,
)
"""The value at a channel, row and column is at the sum of their three places in the arena.

`channel` is the first of its `channels` records, and `places` the first of its rows' and then its columns'.
`stored` is the offset of its words in the self-test's file.
"""
CHANNEL = _record("columns", place=I32, fraction_bits=I32)
"""Columns from `columns` on are padding."""
VALUE = _record("name", "offset", "count", "rank", shape=(U32, (VALUE_RANK,)))
"""An input or an output of the ONNX model, in the arena."""
VIEW = _record("offset", strides=(I32, (STEP_RANK,)))
STEP = _record("operation", sizes=(U32, (STEP_RANK,)), target=VIEW, first=VIEW, second=VIEW)
CONSTANT = _record("offset", floats=SPAN)
PICTURE = _record(
    *("refusal", "color", "resize", "channels", "height", "width", "channels_last"),
    mean=(F32, (3,)),
    std=(F32, (3,)),
)
"""`refusal` says why pictures cannot be this model's input, if so."""
ROUND_TRIP = _record("source", "destination", "bytes", region=REGION)
"""The program in the `round_trip` table copies `bytes` from `source` to `destination`."""

TABLES = {
    "programs": PROGRAM,
    "tensors": TENSOR,
    "channels": CHANNEL,
    "places": I32,
    "inputs": VALUE,
    "outputs": VALUE,
    "steps": STEP,
    "constants": CONSTANT,
    "floats": F32,
    "anchors": F32,
    "class_names": U32,
    "round_trip": U32,
    "text": CHAR,
}
DIRECTORY = _record(**dict.fromkeys(TABLES, SPAN))
"""Here `first` is an offset in the file."""
HEADER = _record(
    *("magic", "version", "bytes", "checksum", "core_id", "clock_mhz", "memory_bytes", "arena_floats"),
    *("refusal", "decoder", "decoder_refusal", "class_output", "description"),
    tail=SPAN,
    picture=PICTURE,
    round_trip=ROUND_TRIP,
    self_test=FILE,
    tables=DIRECTORY,
)
"""`checksum` is the CRC-32 of all that follows it. `refusal` names the CPU operators that have no steps.
`class_output` is the output that has the classes' scores. `description` is JSON for the PYNQ driver."""
CHECKED_FROM = 4 * U32.itemsize

RECORDS = {
    name.lower(): record for name, record in globals().copy().items() if getattr(record, "names", None)
}
"""Each comes after those that it holds."""


def as_row(record: np.dtype, fields: Any) -> Any:
    """Nested mappings as the nested tuples that NumPy takes."""
    if not isinstance(fields, Mapping):
        return fields
    return tuple(as_row(record[name], fields[name]) for name in record.names or ())


def pack_image(header: Mapping[str, Any], tables: Mapping[str, Any]) -> bytes:
    body, directory = bytearray(), {}
    for name, record in TABLES.items():
        rows = tables[name]
        array = np.array([as_row(record, row) for row in rows] if record.names else rows, record)
        directory[name] = HEADER.itemsize + len(body), len(array)
        body += array.tobytes()
    framing = {"magic": MAGIC, "version": FORMAT_VERSION, "bytes": HEADER.itemsize + len(body), "checksum": 0}
    head = np.array(as_row(HEADER, {**header, **framing, "tables": directory}), HEADER)
    head["checksum"] = zlib.crc32(body, zlib.crc32(head.tobytes()[CHECKED_FROM:]))
    return head.tobytes() + body


class BoardImage:
    """A build's board.bin, read and checked."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = folder = Path(folder)
        content = self._read(IMAGE_FILE)
        if len(content) < HEADER.itemsize:
            raise self._damaged(IMAGE_FILE, "is cut short")
        self.header = header = np.frombuffer(content, HEADER, 1)[0]
        if header["magic"] != MAGIC:
            raise self._damaged(IMAGE_FILE, "is another kind of file")
        if header["version"] != FORMAT_VERSION:
            raise InputError(
                f"{folder / IMAGE_FILE} has format version {header['version']}, and this driver reads "
                f"version {FORMAT_VERSION}: use the accelc.pyz of the same build"
            )
        self._check(IMAGE_FILE, header, len(content), content[CHECKED_FROM:])
        self.tables: dict[str, Array] = {}
        for name, record in TABLES.items():
            offset, count = header["tables"][name].item()
            self.tables[name] = np.frombuffer(content, record, count, offset)
        self._text = self.tables["text"].tobytes()
        self.description = json.loads(self.text(header["description"]))

    def text(self, offset: int) -> str:
        return self._text[offset : self._text.index(0, offset)].decode()

    def rows(self, table: str, span: Any) -> Array:
        first, count = span.item()
        return self.tables[table][first : first + count]

    def file(self, record: Any) -> bytes:
        name = self.text(record["name"])
        content = self._read(name)
        self._check(name, record, len(content), content)
        return content

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise InputError(
                f"cannot read {self.folder / name} ({error.strerror}): copy it from the build, or "
                "compile again"
            ) from error

    def _check(self, name: str, record: Any, size: int, checked: bytes) -> None:
        if size != record["bytes"]:
            raise self._damaged(name, f"has {size:,} bytes instead of {record['bytes']:,}")
        if zlib.crc32(checked) != record["checksum"]:
            raise self._damaged(name, "fails its checksum")

    def _damaged(self, name: str, problem: str) -> InputError:
        return InputError(f"{self.folder / name} {problem}: copy it from the build again")
