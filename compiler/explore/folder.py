"""A sweep's folder. Its journal holds each result as soon as it is known, so that a killed sweep resumes."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accelc.boards.sizing import toml_value
from accelc.compiler.files import write_text
from accelc.errors import InputError
from accelc.hw import architecture as architecture_file
from accelc.hw.architecture import Architecture

FORMAT = "accelc sweep"
FORMAT_VERSION = 1

JOURNAL = "journal.jsonl"
POINTS = "points.csv"
REPORT = "report.html"
ARCHITECTURES = "architectures"


def architecture_name(core: Architecture) -> str:
    """Different for every architecture: p marks paired products, and w Winograd."""
    array = f"{core.array_inputs}x{core.array_outputs}{'p' * core.paired_products}{'w' * core.dense_winograd}"
    vector = f"{core.depthwise_lanes}x{core.vector_lanes}{'w' * core.depthwise_winograd}"
    return (
        f"array{array}-depth{core.accumulator_depth}-vector{vector}"
        f"-{core.scratchpad_kib}kib{core.scratchpad_banks}-ports{core.axi_ports}-{core.clock_mhz}mhz"
    )


def journal_key(*causes: object) -> str:
    """For a result that depends on nothing but `causes`."""
    return hashlib.sha256(repr(causes).encode()).hexdigest()[:32]


def _records(path: Path) -> list[Any]:
    """Without a line that a kill cut short."""
    records = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):
            records.append(json.loads(line))
    return records


class SweepFolder:
    def __init__(self, path: Path, architectures: Iterable[Architecture]) -> None:
        """Refuses a folder where the sweep would replace someone else's file."""
        if os.path.lexists(path) and not path.is_dir():
            raise InputError(f"{path} is a file: name a folder for the sweep")
        self.path = path.absolute()
        header, *entries = _records(self.path / JOURNAL) or [None]
        if not (isinstance(header, dict) and header.get("format") == FORMAT):
            header = {}
            for file in (
                *(self.path / name for name in (JOURNAL, POINTS, REPORT)),
                *map(self.file_of, architectures),
            ):
                if os.path.lexists(file):
                    raise InputError(
                        f"{file} is not part of an accelc sweep: move it, or name another folder"
                    )
        usable = entries if header.get("format_version") == FORMAT_VERSION else []
        self.results: dict[str, Any] = {
            key: result for entry in usable if isinstance(entry, dict) for key, result in entry.items()
        }
        lines = ({"format": FORMAT, "format_version": FORMAT_VERSION}, self.results)
        write_text(self.path / JOURNAL, "".join(f"{json.dumps(line)}\n" for line in lines))

    def record(self, results: Mapping[str, Any]) -> None:
        self.results |= results
        with (self.path / JOURNAL).open("a", encoding="utf-8") as journal:
            journal.write(f"{json.dumps(results)}\n")

    def file_of(self, architecture: Architecture) -> Path:
        return self.path / ARCHITECTURES / f"{architecture_name(architecture)}.toml"

    def write_architecture(self, architecture: Architecture) -> Path:
        lines = [f"format_version = {architecture_file.FORMAT_VERSION}", ""]
        lines += [f"{name} = {toml_value(value)}" for name, value in asdict(architecture).items()]
        write_text(file := self.file_of(architecture), "\n".join(lines) + "\n")
        return file
