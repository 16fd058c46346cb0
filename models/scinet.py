"""SCINet: brightens a dark image y to z = y / x, where x is its illumination. Pixels are in 0..1."""

from typing import NamedTuple

from torch import Tensor, nn

LUMA = (0.299, 0.587, 0.114)
DARK_BELOW = 80 / 255
"""The threshold on an image's mean grey."""
RAMP = 1 / 256
"""The switch moves from on to off over this much mean grey, centred on the threshold."""
LEAST_ILLUMINATION = 1 / 16
"""A gain of at most 16 leaves 1 / x eleven fraction bits in a 16-bit word."""
HIDDEN = 8
STAGES = 3


class Stage(NamedTuple):
    source: Tensor
    illumination: Tensor


def brightness_switch(images: Tensor) -> Tensor:
    """[batch, 1, 1, 1]: 0 for a dark image and 1 for any other, with no control flow to export."""
    means = images.mean((2, 3), keepdim=True)
    grey = (means * means.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    return (grey / RAMP + (0.5 - DARK_BELOW / RAMP)).clamp(0.0, 1.0)


def _mapping(last: nn.Module) -> nn.Sequential:
    """To half the resolution, which is enough for light, and a quarter of the work."""
    return nn.Sequential(
        nn.Conv2d(3, HIDDEN, 3, 2, 1),
        nn.ReLU(),
        nn.Conv2d(HIDDEN, HIDDEN, 3, 1, 1),
        nn.ReLU(),
        nn.Conv2d(HIDDEN, 3, 3, 1, 1),
        last,
    )


class SciNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.estimator, self.calibrator = _mapping(nn.Sigmoid()), _mapping(nn.Tanh())
        self.upsample = nn.Upsample(scale_factor=2)

    def illumination(self, images: Tensor, switch: Tensor | None = None) -> Tensor:
        """Equation 2. Where the switch is 1, the sum reaches the ceiling and the illumination is 1."""
        residual = self.estimator(images)
        lit: Tensor = images + self.upsample(residual if switch is None else residual + switch)
        return lit.clamp(LEAST_ILLUMINATION, 1.0)

    def stages(self, images: Tensor) -> list[Stage]:
        """Equations 3 and 4, for training: each stage starts from the image, corrected by the last result."""
        stages = [Stage(images, self.illumination(images))]
        while len(stages) < STAGES:
            calibrated = images + self.upsample(self.calibrator(images / stages[-1].illumination))
            stages.append(Stage(calibrated, self.illumination(calibrated)))
        return stages

    def forward(self, images: Tensor) -> Tensor:
        return images / self.illumination(images, brightness_switch(images))
