"""Makes a network with random weights behave like a trained one, so that it can serve as a workload."""

import torch
from torch import Tensor, nn

from accelc.models.anchor_free import AnchorFreeHead, predictors
from accelc.models.ecsmv3_attention import EcsNet

FITTING_IMAGES = 8
LARGEST_FITTING_SIDE = 416
NORM_SCALES = (0.6, 1.0)
NORM_SHIFTS = (0.8, 1.2)
"""Centred activations would rectify half of each signal, and amplify rounding noise at every layer."""
WARP_STRENGTH = 0.1
LOGIT_GAIN, CLASS_LOGIT = 3.0, -4.0


def textures(count: int, height: int, width: int) -> Tensor:
    """Random images in 0..255, with as much contrast in each octave of detail."""
    total = torch.zeros(count, 3, height, width)
    octaves = max(height, width).bit_length()
    for octave in range(octaves):
        noise = torch.randn(count, 3, max(1, height >> octave), max(1, width >> octave))
        total += nn.functional.interpolate(noise, (height, width), mode="bilinear")
    return (128 + 96 * total / octaves**0.5).clamp(0, 255)


def _draw_predictors(head: AnchorFreeHead) -> None:
    """Weights that sum to zero ignore the shifts before them, so that boxes and scores follow the image."""
    for branches, bias in ((head.sides, 0), (head.classes, CLASS_LOGIT)):
        for predictor in predictors(branches):
            weight = predictor.weight.normal_(std=LOGIT_GAIN / predictor.in_channels**0.5)
            weight -= weight.mean(1, keepdim=True)
            predictor.bias.fill_(bias)


@torch.no_grad()
def fit_random_weights(
    network: nn.Module, size: tuple[int, int], mean: Tensor, std: Tensor, inputs: int = 1
) -> None:
    """Draws what training would set, fits BatchNorm to textures, and leaves evaluation mode on."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.weight.uniform_(*NORM_SCALES)
            module.bias.uniform_(*NORM_SHIFTS)
            module.momentum = 1.0
        elif isinstance(module, EcsNet):
            weight = module.transform.weight
            weight.normal_(std=WARP_STRENGTH / weight.shape[1] ** 0.5)
        elif isinstance(module, AnchorFreeHead):
            _draw_predictors(module)
    # A network with key parts takes its own size alone.
    height, width = size if inputs > 1 else (min(side, LARGEST_FITTING_SIDE) for side in size)
    images = (textures(FITTING_IMAGES, height, width) for _ in range(inputs))
    network.train()(*((pixels - mean.view(3, 1, 1)) / std.view(3, 1, 1) for pixels in images))
    network.eval()
