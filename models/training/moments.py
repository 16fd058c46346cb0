"""What the inputs of chosen layers look like on training images."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice

import torch
from torch import Tensor, nn

from accelc.models.training.batches import Batches, Targets
from accelc.models.training.data import Split
from accelc.models.training.detector import Detector
from accelc.models.training.device import best_device, place
from accelc.models.training.recipe import Recipe

SAMPLING = Recipe(batch=4, mosaic=0)


def sample_batches(detector: Detector, split: Split, count: int) -> Iterator[tuple[Tensor, Targets]]:
    """Also moves the detector to where they are."""
    place(detector.module, best_device())
    return islice(Batches(split, SAMPLING, 0, detector.size).inputs(detector.network, best_device()), count)


class Moments:
    """Over every pixel of every image."""

    def __init__(self, *, pairs: bool) -> None:
        self.pairs, self.batches = pairs, 0
        self.first = self.second = torch.zeros((), dtype=torch.float64)

    def add(self, features: Tensor) -> None:
        rows = features.movedim(1, -1).flatten(0, -2)
        products = rows.T @ rows if self.pairs else rows.square().sum(0)
        self.batches += 1
        self.first = self.first + (rows.mean(0).cpu().double() - self.first) / self.batches
        self.second = self.second + (products.cpu().double() / len(rows) - self.second) / self.batches

    @property
    def mean(self) -> Tensor:
        return self.first.float()

    @property
    def spread(self) -> Tensor:
        """The covariance with `pairs`, and otherwise the variance."""
        return self.second - (self.first.outer(self.first) if self.pairs else self.first**2)


def _observe(moments: Moments, _: nn.Module, inputs: tuple[Tensor]) -> None:
    moments.add(inputs[0])


@torch.no_grad()
def input_moments(
    detector: Detector, split: Split, layers: Iterable[str], batches: int, *, pairs: bool
) -> dict[str, Moments]:
    """Leaves the detector on the CPU."""
    found, module = {name: Moments(pairs=pairs) for name in layers}, detector.module.eval()
    with ExitStack() as hooks:
        for name, moments in found.items():
            hooks.enter_context(
                module.get_submodule(name).register_forward_pre_hook(partial(_observe, moments))
            )
        for images, _ in sample_batches(detector, split, batches):
            module(images)
    module.cpu()
    return found
