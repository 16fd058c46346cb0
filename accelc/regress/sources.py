"""The installed source of accelc, wherever its packages lie."""

import importlib
import shutil
from pathlib import Path

from accelc.sim.cache import digest

SEPARATE_PACKAGES = ("boards", "compiler", "golden", "hw", "sim")
"""Those that a regression runs, and that a checkout keeps beside the folder accelc/."""
LEFT_OUT = shutil.ignore_patterns("__pycache__", "models", *SEPARATE_PACKAGES)


def _folder(package: str) -> Path:
    return Path(importlib.import_module(f"accelc.{package}").__path__[0])


def source_file(path: str) -> Path:
    """`path` is as in a checkout, such as hw/rtl/fetch.py."""
    package, _, rest = path.partition("/")
    return _folder(package) / rest


def source_digest() -> str:
    files = (
        file for package in (*SEPARATE_PACKAGES, "regress") for file in sorted(_folder(package).rglob("*"))
    )
    own = (file for file in files if file.is_file() and "__pycache__" not in file.parts)
    return digest(*(file.read_text(encoding="latin-1") for file in own))


def copy_source(folder: Path) -> Path:
    """Returns the copy of the package, which Python prefers when `folder` leads its path."""
    package = shutil.copytree(_folder("regress").parent, folder / "accelc", ignore=LEFT_OUT)
    for name in SEPARATE_PACKAGES:
        shutil.copytree(_folder(name), package / name, ignore=shutil.ignore_patterns("__pycache__"))
    return package
