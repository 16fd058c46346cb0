"""Files appear whole or not at all."""

import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from accelc.errors import InputError
from accelc.golden.graph import Array


@contextmanager
def scratch_folder(target: Path, within: Path) -> Iterator[Path]:
    """A place to prepare `target`, on its file system. A failure to write is reported as one to write it."""
    try:
        within.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=within, prefix=".accelc-") as scratch:
            yield Path(scratch)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write what becomes `path` if the block succeeds."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a file; name a file")
    with scratch_folder(path, path.parent) as scratch:
        yield scratch / path.name
        os.replace(scratch / path.name, path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """numpy.savez would take an array called "file" for its own argument, and stamp the time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
