"""The training loop, for any family of network."""

import copy
import math
import time
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from accelc.errors import CheckFailed, InputError
from accelc.models.training.batches import Batches
from accelc.models.training.checkpoint import Checkpoint, prefixed, within
from accelc.models.training.cpu_depthwise import quick_depthwise
from accelc.models.training.data import TrainingData
from accelc.models.training.detector import Detector
from accelc.models.training.device import autocast, best_device, place
from accelc.models.training.optimizer import Optimizer
from accelc.models.training.recipe import Recipe
from accelc.models.training.validation import validate

WARM_UP = 0.04
DECAY = 0.6
"""Shares of a run: the rate rises over the first, holds, and falls over the last."""
FINAL_RATE = 0.02
AVERAGED = 0.03
"""About this share of the steps so far is averaged into the weights that are scored and saved."""


def rate_factor(progress: float) -> float:
    return min(progress / WARM_UP, 1, FINAL_RATE + (1 - progress) / DECAY)


def scale_penalty(module: nn.Module) -> Tensor:
    """The sum of |γ| over the BatchNorms that an activation follows (Liu et al. 2017)."""
    layers: list[Any] = [layer for layer in module.modules() if hasattr(layer, "activation")]
    return torch.cat([layer.norm.weight for layer in layers]).abs().sum()


class Trainer:
    def __init__(self, detector: Detector, data: TrainingData, recipe: Recipe) -> None:
        self.data, self.recipe, self.device = data, recipe, best_device()
        self.history: list[dict[str, Any]] = []
        place(detector.module, self.device)
        self.averaged = detector
        self.live = replace(detector, module=copy.deepcopy(detector.module))
        stages = detector.family.stages(self.live.module)
        if recipe.freeze > len(stages):
            raise InputError(f"--freeze is {recipe.freeze}, and the backbone has {len(stages)} stages")
        self.frozen = nn.ModuleList(stages[: recipe.freeze]).requires_grad_(False)
        self.optimizer = Optimizer(self.live.module, detector.family.pace)

    def state(self) -> dict[str, Tensor]:
        """What resuming needs, beside the averaged weights and the history."""
        return prefixed("live/", self.live.module.state_dict()) | prefixed(
            "optimizer/", self.optimizer.state()
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        self.history = checkpoint.notes["history"]
        self.live.module.load_state_dict(within("live/", checkpoint.tensors))
        self.optimizer.restore(within("optimizer/", checkpoint.tensors))

    @torch.no_grad()
    def _average(self, steps: int) -> None:
        share = 1 / (1 + AVERAGED * steps)
        pairs = (detector.module.state_dict().values() for detector in (self.averaged, self.live))
        for average, value in zip(*pairs, strict=True):
            if average.is_floating_point():
                average.lerp_(value, share)

    def _descend(self, batches: Batches, label: str) -> float:
        """Returns the mean loss, without the penalty."""
        self.live.module.train()
        self.frozen.eval()
        inputs, total = batches.inputs(self.live.network, self.device), 0.0
        bar = tqdm(inputs, label, len(batches), leave=False, unit="batch", disable=None)
        for index, (images, targets) in enumerate(bar):
            with autocast(self.device):
                loss = self.live.loss(images, targets)
            total += loss.item()
            if not math.isfinite(total):
                raise CheckFailed(f"the loss diverged in {label}: start again with a lower --learning-rate")
            (loss + self.recipe.sparsity * scale_penalty(self.live.module)).backward()
            steps = batches.epoch * len(batches) + index
            progress = (steps + 1) / (self.recipe.epochs * len(batches))
            self.optimizer.step(self.recipe.learning_rate * rate_factor(progress))
            self._average(steps)
            bar.set_postfix(loss=f"{total / (index + 1):.3f}", refresh=False)
        return total / len(batches)

    def run_epoch(self) -> dict[str, Any]:
        """Returns its entry in the history."""
        recipe, done, start = self.recipe, len(self.history), time.perf_counter()
        batches = Batches(self.data.train, recipe, done, recipe.size_in(done, self.live.size))
        with quick_depthwise(self.live.module):
            loss = self._descend(batches, f"epoch {done + 1}/{recipe.epochs}")
        entry = {
            "epoch": done + 1,
            "size": batches.size,
            "loss": loss,
            "seconds": time.perf_counter() - start,
        }
        if (recipe.epochs - done - 1) % recipe.validate_every == 0:
            entry |= self.scores()
        self.history.append(entry)
        return entry

    def scores(self) -> dict[str, Any]:
        return validate(self.averaged, self.data.validation)
