"""A data set that a YAML file describes, as the YOLO tools write them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from accelc.compiler.inputs.images import IMAGE_SUFFIXES, list_images
from accelc.compiler.inputs.options import class_names
from accelc.errors import InputError

DATASET_SUFFIXES = frozenset({".yaml", ".yml"})
VALIDATION = ("val", "valid", "validation")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def split_spellings(split: str) -> tuple[str, ...]:
    return (split, *VALIDATION) if split in VALIDATION else (split,)


def _path(entry: object) -> Path:
    return Path(str(entry).strip().replace("\\", "/"))


@dataclass(frozen=True)
class Dataset:
    file: Path
    table: dict[Any, Any]

    @property
    def names(self) -> tuple[str, ...] | None:
        if self.table.get("names") is None:
            return None
        names = class_names(self.table["names"])
        if names is None:
            raise InputError(f"{self.file}: names must be a list, or map 0, 1, 2, ... to names")
        return names

    def _locate(self, entry: Path, split: str) -> Path:
        root = self.file.parent / _path(self.table.get("path") or ".")
        # Roboflow writes ../train/images for a folder that lies beside the file.
        beside = root.joinpath(*entry.parts[1:]) if entry.parts[:1] == ("..",) else root / entry
        for path in (root / entry, beside):
            if path.exists():
                return path
        raise InputError(
            f"{self.file}: the {split} split, {root / entry}, does not exist; paths are relative to this file"
        )

    def images(self, split: str) -> list[Path]:
        """A split is a folder, a text file that lists images, or a list of either."""
        key = next((key for key in split_spellings(split) if self.table.get(key)), None)
        if key is None:
            raise InputError(
                f"{self.file} has no {split} split: add a line such as `{split}: images/{split}`"
            )
        entries = self.table[key] if isinstance(self.table[key], list) else [self.table[key]]
        images = []
        for path in (self._locate(_path(entry), split) for entry in entries):
            if path.is_dir():
                images += list_images(path)
            elif path.suffix.lower() in IMAGE_SUFFIXES:
                images.append(path)
            else:
                images += [path.parent / _path(line) for line in read_text(path).splitlines() if line.strip()]
        if not images:
            raise InputError(f"{self.file}: the {split} split lists no images")
        return images


def load_dataset(path: Path) -> Dataset:
    try:
        # Every value stays text: YAML would read a class called "no" as False, and a folder "007" as 7.
        table = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(table, dict):
        raise InputError(f"{path} does not describe a data set: it needs keys such as train, val and names")
    return Dataset(path, table)


def open_split(path: Path, split: str) -> tuple[list[Path], tuple[str, ...] | None]:
    """The images of a YAML file's split or of a folder's, and the names of the classes if there are any."""
    if not path.is_dir():
        dataset = load_dataset(path)
        return dataset.images(split), dataset.names
    folder = next((path / name for name in split_spellings(split) if (path / name).is_dir()), path)
    if folder == path and (path / "train").is_dir() and any((path / "train").glob("*/")):
        raise InputError(f"{path} has no folder {split}: add one, or give another --split")
    return list_images(folder), None
