"""accelc's folder in the user's cache: tools, simulators and synthesis reports, each made once."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from accelc.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("ACCELC_CACHE") or user_cache_path("accelc")).absolute()


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    """Lets one process at a time make a cache entry."""
    lock = FileLock(entry.with_name(f"{entry.name}.lock"))
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"cannot write to {entry.parent}: {error.strerror}. Set ACCELC_CACHE to a writable folder."
        ) from error
    try:
        yield
    finally:
        lock.release()


def cached(kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder for `key`. If there is none, `fill` writes its files, and it appears whole or not at all."""
    entry = cache_folder() / kind / key
    if not entry.is_dir():
        with locked(entry):
            if not entry.is_dir():
                with tempfile.TemporaryDirectory(dir=entry.parent, prefix="partial-") as scratch:
                    partial = Path(scratch) / key
                    partial.mkdir()
                    fill(partial)
                    partial.rename(entry)
    return entry
