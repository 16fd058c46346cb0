"""Writes one of accelc's own networks as an ONNX file, from a checkpoint or with seeded random weights."""

import importlib.util
from pathlib import Path

from accelc.compiler.files import replacing
from accelc.errors import InputError
from accelc.models.networks import NETWORKS, Network
from accelc.models.shape_options import checked_shape

__all__ = ["NETWORKS", "export_model"]

LARGEST_SIDE = 4096
LARGEST_SIDE_WITH_PARTS = 448
LARGEST_WIDTH = 4
TORCH_EXTRA = ("torch", "onnxscript", "safetensors", "huggingface_hub")


def export_model(
    name: Path | str,
    path: Path | str,
    *,
    keep: float | None = None,
    size: int | tuple[int, int] | None = None,
    width: float = 1.0,
    seed: int = 0,
    calib: Path | str | None = None,
    float16: bool = False,
    scale: str | None = None,
    heads: int | None = None,
    blocks: int | None = None,
) -> Path:
    """`name` is a network's or a checkpoint's. `size` is a side or (height, width).

    For a network, `width` scales every layer's channels, and `keep` prunes. For a checkpoint, `calib` names
    the images whose ranges are stored, and `float16` halves the stored weights. `scale` is msam-yolov5's
    size, from n to l. `heads` and `blocks` shape kpa-vit.
    """
    name = str(name)
    network = NETWORKS.get(name.lower())
    shape = {"scale": scale, "heads": heads, "blocks": blocks}
    if network is None:
        if not (Path(name).suffix or Path(name).exists()):
            raise InputError(
                f"unknown network {name!r}: choose from {', '.join(NETWORKS)}, or give a checkpoint"
            )
        if keep is not None or width != 1 or seed:
            raise InputError("a checkpoint has its own weights: leave out --keep, --width and --seed")
        checked_shape("a checkpoint", shape)
        return _export_checkpoint(
            Path(name), Path(path), size, None if calib is None else Path(calib), float16
        )
    if calib is not None or float16:
        raise InputError("--calib and --float16 are for a checkpoint: leave them out")
    sides = _input_size(name, network, size)
    widths = _widths(name, network, width, keep) | checked_shape(name.lower(), shape)
    if not 0 <= seed < 2**64:
        raise InputError(f"seed is {seed}: give a number from 0 to 2^64 - 1")
    path = Path(path)
    require_torch("exporting")

    from accelc.models.torch_export import random_network, to_onnx

    with replacing(path) as partial:
        model = to_onnx(random_network(network, sides, seed, **widths), network, sides)
        partial.write_bytes(model.SerializeToString())
    return path


def _export_checkpoint(
    source: Path, path: Path, size: int | tuple[int, int] | None, calib: Path | None, float16: bool
) -> Path:
    require_torch("exporting")
    from accelc.models.training.checkpoint import load_checkpoint
    from accelc.models.training.exporting import exported

    checkpoint = load_checkpoint(source)
    if path.exists() and path.samefile(source):
        raise InputError(f"-o would overwrite the checkpoint {source}: name an .onnx file")
    detector = checkpoint.detector
    sides = _input_size(detector.name, detector.network, detector.size if size is None else size)
    if "parts" in detector.network.inputs and sides != (detector.size, detector.size):
        raise InputError(f"this {detector.name} has weights for {detector.size} pixels: leave out --size")
    with replacing(path) as partial:
        partial.write_bytes(exported(checkpoint, sides, calib, float16).SerializeToString())
    return path


def require_torch(purpose: str) -> None:
    if not all(map(importlib.util.find_spec, TORCH_EXTRA)):
        raise InputError(f'{purpose} needs PyTorch: run `pip install ".[torch]"` in a clone of accelc')


def check_width(width: float) -> None:
    if not 0 < width <= LARGEST_WIDTH:
        raise InputError(f"width is {width}: give a factor above 0 and up to {LARGEST_WIDTH}")


def check_parts(name: str, network: Network, sides: tuple[int, int]) -> None:
    if "parts" in network.inputs and max(sides) > LARGEST_SIDE_WITH_PARTS:
        raise InputError(
            f"{name} cannot take {sides[0]}x{sides[1]}: attention grows with the square of the number of "
            f"parts, so give sides of up to {LARGEST_SIDE_WITH_PARTS}"
        )


def _input_size(name: str, network: Network, size: int | tuple[int, int] | None) -> tuple[int, int]:
    size = network.size if size is None else size
    sides = (size, size) if isinstance(size, int) else size
    check_parts(name, network, sides)
    if not all(0 < side <= LARGEST_SIDE and side % network.size_multiple == 0 for side in sides):
        rule = f"a multiple of {network.size_multiple}" if network.size_multiple > 1 else "from 1"
        raise InputError(
            f"{name} cannot take {sides[0]}x{sides[1]}: each side must be {rule} up to {LARGEST_SIDE}"
        )
    return sides


def _widths(name: str, network: Network, width: float, keep: float | None) -> dict[str, float]:
    check_width(width)
    if keep is None:
        return {"width": width}
    if not network.prunable:
        raise InputError(f"{name} has no pruned form: leave out keep, or scale its width")
    if not 0 < keep <= 1:
        raise InputError(f"keep is {keep}: give a share above 0 and up to 1")
    return {"width": width, "keep": keep}
