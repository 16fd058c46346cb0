"""An epoch's batches. Each depends on the seed and its place alone, so a resumed run sees the same ones."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from accelc.models.networks import Network
from accelc.models.training.augmentation import augmented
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

    def __getitem__(self, step: int) -> tuple[Tensor, Targets]:
        random = np.random.default_rng([self.recipe.seed, self.epoch, step + 1])
        chance = self.recipe.mosaic_in(self.epoch)
        scenes = [augmented(self.split, index, self.size, chance, random) for index in self.members[step]]
        pictures, classes, boxes = zip(*scenes, strict=True)
        images = np.repeat(np.arange(len(scenes)), [len(own) for own in classes])
        columns = images, np.concatenate(classes), np.concatenate(boxes, dtype=np.float32)
        return torch.from_numpy(np.stack(pictures)), Targets(*map(torch.from_numpy, columns))

    def inputs(self, network: Network, device: torch.device) -> Iterator[tuple[Tensor, Targets]]:
        """Preprocessed, and on the device."""
        workers = 0 if device.type == "cpu" else min(MOST_WORKERS, os.cpu_count() or 1)
        mean, std = (torch.tensor(values, device=device) for values in (network.mean, network.std))
        for pictures, targets in DataLoader(self, batch_size=None, num_workers=workers):
            images = pictures.to(device).flip(3).float().sub_(mean).div_(std).permute(0, 3, 1, 2)
            yield images, Targets(*(column.to(device) for column in targets))
