"""Channel counts that fill the accelerator's blocks."""

from accelc.golden.widths import BLOCK


def scale_channels(channels: int, factor: float) -> int:
    return max(1, round(channels * factor / BLOCK)) * BLOCK
