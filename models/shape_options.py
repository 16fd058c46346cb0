"""The options that shape one network and no other. Checking them needs no torch."""

from collections.abc import Mapping, Sequence
from typing import Any

from accelc.errors import InputError
from accelc.models.ecsmv3_layout import ATTENTIONS

YOLOV5_SCALES = {"n": (0.25, 1), "s": (0.5, 1), "m": (0.75, 2), "l": (1.0, 3)}
"""The share of size l's channels, and the bottlenecks in a unit of depth."""

SHAPE_OPTIONS: dict[str, dict[str, Sequence[Any]]] = {
    "ecsmv3-yolo": {"attention": ATTENTIONS},
    "msam-yolov5": {"scale": tuple(YOLOV5_SCALES)},
    "kpa-vit": {"heads": range(1, 17), "blocks": range(1, 13)},
}
"""For each network, the values that each of its options takes."""


def checked_shape(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given."""
    shape = {
        option: value.lower() if isinstance(value, str) else value
        for option, value in options.items()
        if value is not None
    }
    for option, value in shape.items():
        values = SHAPE_OPTIONS.get(name, {}).get(option)
        if values is None:
            owners = ", ".join(owner for owner, own in SHAPE_OPTIONS.items() if option in own)
            raise InputError(f"--{option} is for {owners}, and not for {name}: leave it out")
        if value not in values:
            wanted = (
                f"give a number from {values[0]} to {values[-1]}"
                if isinstance(values, range)
                else f"choose from {', '.join(values)}"
            )
            raise InputError(f"--{option} is {value!r}: {wanted}")
    return shape
