"""An epoch's batches. Each depends on the seed and its place alone, so a resumed run sees the same ones."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from accelc.compiler.inputs.preprocessing import with_key_parts
from accelc.models.networks import Network
from accelc.models.training.augmentation import Scene, augmented, cropped
from accelc.models.training.data import Split
from accelc.models.training.recipe import Recipe

MOST_WORKERS = 8


class Targets(NamedTuple):
    """A row for each object of a batch."""

    images: Tensor
    classes: Tensor
    boxes: Tensor
    """Left, top, right and bottom, in pixels."""


class Batches(Dataset[tuple[Tensor, Targets]]):
    def __init__(self, split: Split, recipe: Recipe, epoch: int, size: int) -> None:
        self.split, self.recipe, self.epoch, self.size = split, recipe, epoch, size
        order = np.random.default_rng([recipe.seed, epoch]).permutation(len(split))
        # Even shares leave no small last batch to upset BatchNorm.
        self.members = np.array_split(order, max(1, len(split) // recipe.batch))

    def __len__(self) -> int:
        return len(self.members)

    def _scene(self, index: int, random: np.random.Generator) -> Scene:
        if self.split.options.decoder == "classes":
            return cropped(self.split, index, random)
        return augmented(self.split, index, self.size, self.recipe.mosaic_in(self.epoch), random)

    def __getitem__(self, step: int) -> tuple[Tensor, Targets]:
        random = np.random.default_rng([self.recipe.seed, self.epoch, step + 1])
        scenes = [self._scene(index, random) for index in self.members[step]]
        canvases, classes, boxes = zip(*scenes, strict=True)
        pictures = [with_key_parts(canvas, (self.size, self.size), self.split.options) for canvas in canvases]
        images = np.repeat(np.arange(len(scenes)), [len(own) for own in classes])
        columns = images, np.concatenate(classes), np.concatenate(boxes, dtype=np.float32)
        return torch.from_numpy(np.array(pictures)), Targets(*map(torch.from_numpy, columns))

    def inputs(self, network: Network, device: torch.device) -> Iterator[tuple[Tensor, Targets]]:
        """Preprocessed, and on the device. A network's inputs are joined along the channels."""
        workers = 0 if device.type == "cpu" else min(MOST_WORKERS, os.cpu_count() or 1)
        mean, std = (torch.tensor(values, device=device) for values in (network.mean, network.std))
        for pictures, targets in DataLoader(self, batch_size=None, num_workers=workers):
            images = pictures.to(device).flip(4).float().sub_(mean).div_(std).movedim(1, 3)
            yield images.flatten(3).permute(0, 3, 1, 2), Targets(*(column.to(device) for column in targets))
