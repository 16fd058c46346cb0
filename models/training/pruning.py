"""Removes channels. Each width stays a multiple of the accelerator's block."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from accelc.golden.widths import BLOCK
from accelc.models.training.coupling import Coupling, Kept, trace
from accelc.models.training.data import Split
from accelc.models.training.detector import Detector
from accelc.models.training.moments import Moments, input_moments

MEASURED_BATCHES = 32
RIDGE = 1e-2


def strongest(scores: Tensor, count: int) -> Tensor:
    """A mask of at least `count` of them, in whole blocks."""
    return scores.argsort(descending=True, stable=True).argsort() < max(1, math.ceil(count / BLOCK)) * BLOCK


def below_threshold(detector: Detector, threshold: float) -> Kept:
    scales = trace(detector).scales
    return {group: strongest(values, int((values >= threshold).sum())) for group, values in scales.items()}


def smallest_share(detector: Detector, ratio: float) -> Kept:
    """Removes whole blocks, those with the smallest scales first, up to that share of the channels."""
    scales = trace(detector).scales
    counts = {group: len(values) for group, values in scales.items()}
    blocks = [
        (float(block.mean()), group)
        for group, values in scales.items()
        for block in values.sort(descending=True).values.split(BLOCK)[1:]
    ]
    for _, group in sorted(blocks)[: int(ratio * sum(counts.values()) / BLOCK)]:
        counts[group] -= BLOCK
    return {group: strongest(scales[group], count) for group, count in counts.items()}


def without_channels(detector: Detector, coupling: Coupling, kept: Kept) -> Detector:
    tensors = {name: tensor.cpu() for name, tensor in detector.module.state_dict().items()}

    def narrow(name: str, axis: int, groups: tuple[str, ...]) -> None:
        if name in tensors:
            tensors[name] = tensors[name].index_select(axis, coupling.mask(groups, kept).nonzero()[:, 0])

    for layer in coupling.layers:
        for name, axis in layer.axes.items():
            narrow(f"{layer.name}.{name}", axis, layer.sources)
        if layer.makes:
            narrow(f"{layer.name}.weight", 0, layer.makes)
            narrow(f"{layer.name}.bias", 0, layer.makes)
    module = detector.family.shaped_like(detector.module, tensors)
    module.load_state_dict(tensors)
    return replace(detector, module=module.eval())


def _hand_over(reader: Any, norm: Any, stays: Tensor, inputs: Moments) -> None:
    """Replaces each lost input by its least-squares prediction from the inputs that stay."""
    covariance, weights = inputs.spread, reader.weight
    among = covariance[stays][:, stays]
    ridge = RIDGE * among.diagonal() + 1e-6 * among.diagonal().mean() + 1e-12
    mixture = torch.linalg.solve(among + ridge.diag(), covariance[stays][:, ~stays]).float()
    lost = weights[:, ~stays]
    weights[:, stays] += torch.einsum("olyx,kl->okyx", lost, mixture)
    constant = lost.sum((2, 3)) @ (inputs.mean[~stays] - inputs.mean[stays] @ mixture)
    if reader.bias is None:
        norm.running_mean -= constant
    else:
        reader.bias += constant


@torch.no_grad()
def pruned(detector: Detector, kept: Kept, split: Split) -> tuple[Detector, dict[str, Any]]:
    """Uses up `detector`. Also returns facts for the report."""
    coupling, part = trace(detector), detector.module.get_submodule
    masks = {layer.name: coupling.mask(layer.sources, kept) for layer in coupling.readers}
    losers = [layer for layer in coupling.readers if not masks[layer.name].all()]
    inputs = input_moments(detector, split, [layer.name for layer in losers], MEASURED_BATCHES, pairs=True)
    for layer in losers:
        _hand_over(part(layer.name), layer.norm and part(layer.norm), masks[layer.name], inputs[layer.name])
    facts = {
        "channels_before": sum(len(mask) for mask in kept.values()),
        "channels_removed": sum(int((~mask).sum()) for mask in kept.values()),
    }
    return without_channels(detector, coupling, kept), facts
