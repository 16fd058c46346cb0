"""Prunes against the accelerator's cycles.

The cycles of single layers put the cuts in order, and the schedule of the whole network says where to stop.
"""

import copy
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from accelc.boards.board import Board
from accelc.compiler.schedule.array_timing import direct_work
from accelc.compiler.schedule.plan import plan_schedule
from accelc.compiler.schedule.vector_kernels import TILE_CYCLES
from accelc.errors import InputError
from accelc.golden.widths import BLOCK
from accelc.models.training.coupling import NORM_AXES, Coupling, Kept, Layer, trace
from accelc.models.training.data import Split
from accelc.models.training.detector import Detector
from accelc.models.training.device import autocast
from accelc.models.training.moments import sample_batches
from accelc.models.training.onnx_files import compiled_graph, detector_to_onnx
from accelc.models.training.pruning import pruned, strongest, without_channels

SCORED_BATCHES = 48
LEAST_SHARE = 1 / 8
"""Of each layer's channels. A first-order score says little of deeper cuts."""
WINDOW = (0.955, 0.975)
"""The estimate, as a share of the target. The rest is room for the estimate's error."""
MOST_PLANS = 8
TILE_PIXELS = 4
"""Every layer of the vector unit is costed as a depthwise Winograd layer."""

Blocks = Mapping[str, int]
"""The width of each group."""


class Cut(NamedTuple):
    loss_per_cycle: float
    group: str
    blocks: int


def importances(detector: Detector, coupling: Coupling, split: Split) -> dict[str, Tensor]:
    """The squared first-order change in the loss when a channel goes (Molchanov et al. 2019)."""
    trial = replace(detector, module=copy.deepcopy(detector.module).train())
    scores = {group: torch.zeros(width) for group, width in coupling.widths.items()}
    for images, targets in sample_batches(trial, split, SCORED_BATCHES):
        with autocast(images.device):
            loss = trial.loss(images, targets)
        weights = [trial.module.get_parameter(f"{layer.name}.weight") for layer in coupling.readers]
        changes = {group: torch.zeros_like(values) for group, values in scores.items()}
        for layer, own, slope in zip(
            coupling.readers, weights, torch.autograd.grad(loss, weights), strict=True
        ):
            for group, change in coupling.by_group(
                layer.sources, (own.detach() * slope).sum((0, 2, 3)).cpu()
            ):
                changes[group] += change
        scores = {group: values + changes[group] ** 2 for group, values in scores.items()}
    return {group: scores[group] for group in coupling.scales}


class Order:
    """Cuts one group at a time: the one that loses least for each cycle that it saves."""

    def __init__(
        self, detector: Detector, coupling: Coupling, scores: Mapping[str, Tensor], board: Board
    ) -> None:
        self.layers = [layer for layer in coupling.layers if layer.axes != NORM_AXES]
        self.taps = {
            layer.name: detector.module.get_parameter(f"{layer.name}.weight").shape[2:].numel()
            for layer in coupling.readers
        }
        self.array_cycles = cache(lambda *sizes: direct_work(board.architecture, *sizes).cycles)
        self.longest_cut = (
            math.lcm(board.architecture.array_outputs, board.architecture.array_inputs) // BLOCK
        )
        self.losses = {
            group: [float(block.sum()) for block in values.sort(descending=True).values.split(BLOCK)]
            for group, values in scores.items()
        }
        self.touching = {
            group: [layer for layer in self.layers if group in layer.sources + layer.makes]
            for group in scores
        }
        self.steps = [{group: math.ceil(width / BLOCK) for group, width in coupling.widths.items()}]
        while cuts := [cut for group in scores for cut in self._cuts(group, self.steps[-1])]:
            best = min(cuts)
            self.steps.append(self.steps[-1] | {best.group: best.blocks})

    def cycles(self, layers: list[Layer], blocks: Blocks) -> int:
        total = 0
        for layer in layers:
            inputs, outputs = (sum(blocks[group] for group in own) for own in (layer.sources, layer.makes))
            if layer.makes:
                total += self.array_cycles(layer.pixels, self.taps[layer.name] * inputs, outputs)
            else:
                total += layer.pixels * inputs * TILE_CYCLES // TILE_PIXELS
        return total

    def _cuts(self, group: str, blocks: dict[str, int]) -> list[Cut]:
        """A cut that frees no pass of the array saves nothing, so cuts of several lengths compete."""
        losses, layers, width = self.losses[group], self.touching[group], blocks[group]
        narrowest = max(math.ceil(LEAST_SHARE * len(losses)), width - self.longest_cut)
        before = self.cycles(layers, blocks)
        savings = {
            left: before - self.cycles(layers, blocks | {group: left}) for left in range(narrowest, width)
        }
        return [
            Cut(sum(losses[left:width]) / saved, group, left) for left, saved in savings.items() if saved > 0
        ]


def estimated_ms(detector: Detector, board: Board) -> float:
    graph = compiled_graph(detector_to_onnx(detector)).graph
    return board.milliseconds(plan_schedule(graph, board.architecture, board).estimated_cycles)


def find_step(work: list[int], measure: Callable[[int], float], target: float) -> tuple[int, float]:
    """The step whose latency is in the window, or else the nearest below it, and that latency.

    `work` falls from step to step, roughly as the latency does.
    """
    low, high = (share * target for share in WINDOW)
    slow, fast, seen = 0, len(work), {0: measure(0)}
    if seen[0] <= high:
        return 0, seen[0]
    while fast - slow > 1 and (fast == len(work) or (seen[fast] < low and len(seen) < MOST_PLANS)):
        other = fast if fast in seen else 0
        # At first the latency is taken to be proportional to the work.
        known = seen[other] != seen[slow]
        slope = (work[other] - work[slow]) / (seen[other] - seen[slow]) if known else work[slow] / seen[slow]
        wanted = work[slow] - abs(slope) * (seen[slow] - (low + high) / 2)
        step = min(range(slow + 1, fast), key=lambda index: abs(work[index] - wanted))
        seen[step] = measure(step)
        slow, fast = (step, fast) if seen[step] > high else (slow, step)
    if fast == len(work):
        raise InputError(
            f"--target-ms is {target:g}, and one pruning reaches no target under "
            f"{seen[slow] / WINDOW[1]:.3g}: give a larger one or a smaller --size, or prune in two steps"
        )
    return fast, seen[fast]


def prune_to_latency(
    detector: Detector, split: Split, target_ms: float, board: Board
) -> tuple[Detector, dict[str, Any]]:
    coupling = trace(detector)
    scores = importances(detector, coupling, split)
    order = Order(detector, coupling, scores, board)

    def kept_at(step: int) -> Kept:
        return {
            group: strongest(values, order.steps[step][group] * BLOCK) for group, values in scores.items()
        }

    def measure(step: int) -> float:
        candidate = without_channels(detector, coupling, kept_at(step))
        latency = estimated_ms(candidate, board)
        print(
            f"{candidate.parameters:,} parameters: {latency:.2f} ms (estimated)", file=sys.stderr, flush=True
        )
        return latency

    step, latency = find_step(
        [order.cycles(order.layers, blocks) for blocks in order.steps], measure, target_ms
    )
    result, facts = pruned(detector, kept_at(step), split)
    return result, facts | {"estimated_ms": latency}
