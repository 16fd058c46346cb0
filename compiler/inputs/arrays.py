"""Model inputs that come as arrays, joined on axis 0."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from accelc.compiler.frontend.model import InputPort
from accelc.errors import InputError
from accelc.golden.graph import Array

ARRAY_SUFFIXES = frozenset({".npy", ".npz"})


def load_arrays(path: Path) -> Array | dict[str, Array]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"cannot read {path} as NumPy arrays: it is cut short, holds Python objects or is another kind "
            "of file. Write it with numpy.save or numpy.savez"
        ) from error


def _batches(port: InputPort, array: Array, origin: str) -> Array:
    if array.dtype.kind not in "fiub":
        raise InputError(f"{origin} holds {array.dtype} values: give floats")
    batch, *rest = port.shape or (1,)
    if array.ndim == 0 or list(array.shape[1:]) != rest or not len(array) or len(array) % batch:
        wanted = ", ".join(["N" if batch == 1 else f"N*{batch}", *map(str, rest)])
        raise InputError(
            f"{origin} has the shape {list(array.shape)}, but the input {port.name!r} needs [{wanted}]: "
            "N inputs joined on axis 0"
        )
    return array.reshape(-1, *port.shape)


def split_arrays(
    arrays: Array | Mapping[str, Array], ports: Sequence[InputPort], origin: str
) -> dict[str, Array]:
    """For each input, an array whose first axis counts samples."""
    names = ", ".join(repr(port.name) for port in ports)
    if not isinstance(arrays, Mapping):
        if len(ports) > 1:
            raise InputError(
                f"{origin} is one array, but the model has several inputs: give an .npz with {names}"
            )
        arrays = {ports[0].name: arrays}
    if any(port.name not in arrays for port in ports):
        raise InputError(
            f"{origin} holds {', '.join(map(repr, arrays)) or 'nothing'}, but the model needs {names}"
        )
    batches = {port.name: _batches(port, np.asarray(arrays[port.name]), origin) for port in ports}
    if len({len(batch) for batch in batches.values()}) > 1:
        counts = ", ".join(f"{len(batch)} of {name!r}" for name, batch in batches.items())
        raise InputError(f"{origin} holds {counts}: give the same number of each")
    return batches


def finite_floats(array: Array, origin: str) -> Array:
    with np.errstate(over="ignore"):
        values = np.array(array, np.float32, order="C")
    if not np.isfinite(values).all():
        raise InputError(f"{origin} holds NaN or infinity: give finite values")
    return values
