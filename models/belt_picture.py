"""`python -m accelc.models.belt_picture FILE.png` draws a conveyor belt with a tear, for the demo."""

from pathlib import Path

import click
import cv2
import numpy as np

from accelc.compiler.files import replacing
from accelc.golden.graph import Array

SIDE = 416


def _texture(rng: np.random.Generator, rows: int, columns: int) -> Array:
    grid = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(grid, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def belt_picture(seed: int = 0) -> Array:
    """8-bit BGR: dusty rubber, streaked along its travel, with a ragged slit that has pale lips."""
    rng = np.random.default_rng(seed)
    streaks = 8 * _texture(rng, 2, 24) + 4 * _texture(rng, 4, 160)
    grey = 105 + streaks + 6 * _texture(rng, 4, 4) + 4 * _texture(rng, 208, 208)

    rows, columns = np.mgrid[:SIDE, :SIDE] / SIDE
    middle = 0.42 + 0.16 * rows + 0.006 * _texture(rng, 14, 1) + 0.002 * _texture(rng, 80, 1)
    opening = np.clip(1 - ((rows - 0.5) / 0.32) ** 2, 0, 1) * (1 + 0.25 * _texture(rng, 40, 1))
    distance = np.abs(columns - middle) * SIDE
    grey += 45 * np.clip(9 * opening - distance, 0, 2) / 2 * (1 + 0.6 * _texture(rng, 120, 120))
    grey += (18 - grey) * np.clip(5 * opening - distance, 0, 1)
    picture: Array = np.clip(grey[..., None] * [1.04, 1, 0.97], 0, 255).astype(np.uint8)
    return picture


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
def main(path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(".png", belt_picture())[1].tobytes())


if __name__ == "__main__":
    main()
