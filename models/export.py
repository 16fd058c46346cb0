"""Writes one of accelc's own networks as an ONNX file, with seeded random weights."""

import importlib.util
from pathlib import Path

from accelc.compiler.files import replacing
from accelc.errors import InputError
from accelc.models.networks import NETWORKS, Network

__all__ = ["NETWORKS", "export_model"]

LARGEST_SIDE = 4096
LARGEST_WIDTH = 4


def export_model(
    name: str,
    path: Path | str,
    *,
    keep: float | None = None,
    size: int | tuple[int, int] | None = None,
    width: float = 1.0,
    seed: int = 0,
) -> Path:
    """`size` is a side or (height, width). `width` scales every layer's channels; `keep` prunes."""
    network = NETWORKS.get(name.lower())
    if network is None:
        raise InputError(f"unknown network {name!r}: choose from {', '.join(NETWORKS)}")
    sides = _input_size(name, network, size)
    widths = _widths(name, network, width, keep)
    if not 0 <= seed < 2**64:
        raise InputError(f"seed is {seed}: give a number from 0 to 2^64 - 1")
    path = Path(path)
    if not all(importlib.util.find_spec(package) for package in ("torch", "onnxscript")):
        raise InputError('exporting needs PyTorch: run `pip install ".[torch]"` in a clone of accelc')

    from accelc.models.torch_export import random_network, to_onnx

    with replacing(path) as partial:
        model = to_onnx(random_network(network, sides, seed, **widths), network, sides)
        partial.write_bytes(model.SerializeToString())
    return path


def _input_size(name: str, network: Network, size: int | tuple[int, int] | None) -> tuple[int, int]:
    size = network.size if size is None else size
    sides = (size, size) if isinstance(size, int) else size
    if not all(0 < side <= LARGEST_SIDE and side % network.size_multiple == 0 for side in sides):
        rule = f"a multiple of {network.size_multiple}" if network.size_multiple > 1 else "from 1"
        raise InputError(
            f"{name} cannot take {sides[0]}x{sides[1]}: each side must be {rule} up to {LARGEST_SIDE}"
        )
    return sides


def _widths(name: str, network: Network, width: float, keep: float | None) -> dict[str, float]:
    if not 0 < width <= LARGEST_WIDTH:
        raise InputError(f"width is {width}: give a factor above 0 and up to {LARGEST_WIDTH}")
    if keep is None:
        return {"width": width}
    if not network.prunable:
        raise InputError(f"{name} has no pruned form: leave out keep, or scale its width")
    if not 0 < keep <= 1:
        raise InputError(f"keep is {keep}: give a share above 0 and up to 1")
    return {"width": width, "keep": keep}
