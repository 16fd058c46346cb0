"""Fills the board image's tables from a build."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from accelc.boards.generate.register_map import register_map
from accelc.boards.image_format import (
    CHOICES,
    IMAGE_FILE,
    MOST_ARENA_FLOATS,
    PAGE_BYTES,
    SELF_TEST_FILE,
    TABLES,
    VALUE_RANK,
    pack_image,
)
from accelc.compiler.build import INSTRUCTIONS, WEIGHTS, Build, BuiltPart, numbered
from accelc.compiler.deployment import round_trip
from accelc.compiler.deployment.arena import Arena, Unsupported, View
from accelc.compiler.deployment.arithmetic import ARITHMETIC
from accelc.compiler.deployment.moves import MOVES
from accelc.compiler.deployment.nodes import Values, lower_model
from accelc.compiler.deployment.tensors import Places, find_places
from accelc.compiler.frontend.model import InputPort, OutputPort
from accelc.compiler.report import describe_operators
from accelc.golden.graph import Array
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.layout import pack_tensor

RULES = MOVES | ARITHMETIC
Span = tuple[int, int]


def _rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _is_scores(view: View) -> bool:
    return view.dtype.startswith("float") and view.size in view.shape


class ImageWriter:
    """`frames` has each program's input and output words in one frame of golden, for the self-test."""

    def __init__(self, build: Build, frames: Sequence[Mapping[str, Array]]) -> None:
        self.build, self.arena = build, Arena()
        self.refused: dict[str, str] = {}
        """For each operator that the board side lacks: what is wrong, unless it lacks every form."""
        self.outputs: dict[str, View] = {}
        self._tables: dict[str, list[Any]] = {name: [] for name in TABLES}
        self._text, self._stored = bytearray(1), bytearray()
        self._memory_bytes = round_trip.REGION_BYTES
        self._values: Values = {port.name: self.arena.allocate(port.shape) for port in build.interface.inputs}
        self._extend("inputs", [self._value(name, view) for name, view in self._values.items()])
        for part, frame in zip(build.parts, frames, strict=True):
            self._tables["programs"].append(self._program(part, frame))
        self._tail = self._finish(build.parts[-1])

    def files(self, picture_refusal: str, decoder_refusal: str) -> dict[str, bytes]:
        build, options = self.build, self.build.options
        self._extend("anchors", options.anchors or ())
        self._extend("class_names", [self._string(name) for name in options.names or ()])
        self._extend("round_trip", np.frombuffer(round_trip.round_trip_program(), "<u4"))
        refusal = (
            f"the board side cannot run {describe_operators(self.refused)}: export the model without that"
        )
        header = {
            "core_id": build.board.architecture.identifier,
            "clock_mhz": build.board.clock_mhz,
            "memory_bytes": self._memory_bytes,
            "arena_floats": min(self.arena.size, MOST_ARENA_FLOATS),
            "refusal": self._string(refusal if self.refused else ""),
            "decoder": 0 if decoder_refusal else CHOICES["decoder"].index(options.decoder or "none"),
            "decoder_refusal": self._string(decoder_refusal),
            "class_output": next(
                (place for place, view in enumerate(self.outputs.values()) if _is_scores(view)), 0
            ),
            "description": self._string(json.dumps(self._description())),
            "tail": self._tail,
            "picture": self._picture(picture_refusal),
            "round_trip": {
                "source": round_trip.SOURCE,
                "destination": round_trip.DESTINATION,
                "bytes": round_trip.COPIED_BYTES,
                "region": (0, round_trip.REGION_BYTES, round_trip.CYCLE_LIMIT),
            },
            "self_test": self._file(SELF_TEST_FILE, 0, self._stored),
        }
        self._text += bytes(-len(self._text) % 4)
        constants, floats = [], 0
        for offset, values in self.arena.constants.items():
            constants.append((offset, (floats, len(values))))
            floats += len(values)
        tables = self._tables | {
            "steps": self.arena.steps,
            "constants": constants,
            "floats": np.concatenate([[], *self.arena.constants.values()]),
            "text": np.frombuffer(self._text, TABLES["text"]),
        }
        return {IMAGE_FILE: pack_image(header, tables), SELF_TEST_FILE: bytes(self._stored)}

    def _description(self) -> dict[str, Any]:
        build = self.build
        return {
            "registers": register_map(),
            "image_options": build.options.given,
            "ports": [asdict(port) for port in build.interface.inputs],
            "output_types": [view.dtype for view in self.outputs.values()],
        }

    def _picture(self, refusal: str) -> dict[str, Any]:
        options, port = self.build.options, self.build.interface.inputs[0]
        return {
            "refusal": self._string(refusal),
            "color": CHOICES["color"].index(options.color or "grey"),
            "resize": 0 if refusal else CHOICES["resize"].index(options.resize or "stretch"),
            **port.image_shape._asdict(),
            "channels_last": port.channels_last,
            "mean": np.resize(options.mean or 0, 3),
            "std": np.resize(options.std or 1, 3),
        }

    def _program(self, part: BuiltPart, frame: Mapping[str, Array]) -> dict[str, Any]:
        interface, program, start = part.interface, part.program, self._memory_bytes
        self._memory_bytes += _rounded_up(program.memory_bytes, PAGE_BYTES)
        first_step = len(self.arena.steps)
        self._lower(interface.head)
        ports = (*interface.inputs, *interface.handed)
        inputs = [self._tensor(part, port, start, frame) for port in ports]
        self._values |= {port.name: self.arena.allocate(port.shape) for port in interface.outputs}
        outputs = [self._tensor(part, port, start, frame) for port in interface.outputs]
        return {
            "region": (start, _rounded_up(program.memory_bytes, WORD_BYTES), part.cycle_limit),
            "instructions": self._file(numbered(INSTRUCTIONS, part.number), start, program.instructions),
            "weights": self._file(
                numbered(WEIGHTS, part.number), start + program.weights_offset, program.weights
            ),
            "steps": (first_step, len(self.arena.steps) - first_step),
            "inputs": self._extend("tensors", inputs),
            "outputs": self._extend("tensors", outputs),
        }

    def _finish(self, last: BuiltPart) -> Span:
        first_step = len(self.arena.steps)
        self._lower(last.interface.tail)
        if not self.refused:
            self.outputs = {
                name: self.arena.dense(self._values[name]) for name in last.interface.output_names
            }
        self._extend("outputs", [self._value(name, view) for name, view in self.outputs.items()])
        if self.arena.size > MOST_ARENA_FLOATS:
            self.refused["the CPU's work"] = f"it takes more than {MOST_ARENA_FLOATS >> 18} MiB"
        return first_step, len(self.arena.steps) - first_step

    def _lower(self, model: bytes | None) -> None:
        if model is not None:
            self.refused = (
                lower_model(model, self.arena, self._values, RULES, frozenset(MOVES)) | self.refused
            )

    def _tensor(
        self, part: BuiltPart, port: InputPort | OutputPort, start: int, frame: Mapping[str, Array]
    ) -> dict[str, Any]:
        shape = part.graph.shapes[port.tensor]
        # A refused operator leaves no value. The self-test still needs the tensor.
        view = self.arena.dense(self._values.get(port.name) or self.arena.allocate(port.shape))
        try:
            places = find_places(port, shape)
        except Unsupported as reason:
            self.refused[f"the layout of {port.name!r}"], places = str(reason), Places.nowhere(shape)
        channels = zip(
            places.real_columns,
            view.offset + places.channels,
            part.graph.fraction_bits[port.tensor],
            strict=True,
        )
        low, high = getattr(port, "bounds", None) or (-np.inf, np.inf)
        stored = len(self._stored)
        self._stored += pack_tensor(frame[port.tensor])
        return {
            "offset": start + part.program.tensor_offsets[port.tensor],
            **shape._asdict(),
            "channel": self._extend("channels", list(channels))[0],
            "places": self._extend("places", [*places.rows, *places.columns])[0],
            "is_model_input": port in part.interface.inputs,
            "stored": stored,
            "low": low,
            "high": high,
        }

    def _value(self, name: str, view: View) -> dict[str, Any]:
        if view.rank > VALUE_RANK:
            self.refused[f"the value {name!r}"] = f"it has more than {VALUE_RANK} axes"
            view = View.dense(view.offset, [view.size])
        return {
            "name": self._string(name),
            "offset": view.offset,
            "count": view.size,
            "rank": view.rank,
            "shape": (*view.shape, *[1] * (VALUE_RANK - view.rank)),
        }

    def _file(self, name: str, offset: int, content: bytes | bytearray) -> tuple[int, ...]:
        return self._string(name), offset, len(content), zlib.crc32(content)

    def _extend(self, table: str, rows: Any) -> Span:
        self._tables[table].extend(rows)
        return len(self._tables[table]) - len(rows), len(rows)

    def _string(self, text: str) -> int:
        if not text:
            return 0
        offset = len(self._text)
        self._text += text.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"
        return offset
