"""Kernel normalization: each depthwise 5x5 becomes two stacked 3x3."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from accelc.errors import InputError
from accelc.models.training.coupling import trace
from accelc.models.training.data import Split
from accelc.models.training.detector import Detector
from accelc.models.training.moments import input_moments

CORRELATION = 0.6
"""Assumed between neighbouring pixels, so that the fit is best where feature maps have their energy."""
RESTARTS, ROUNDS = 6, 40
MEASURED_BATCHES = 8


def _products() -> Tensor:
    """[25, 9, 9]: 1 where a tap of the first kernel and one of the second reach that tap of the 5x5."""
    taps = torch.arange(3)
    places = (5 * taps[:, None] + taps).flatten()
    return (torch.arange(25).view(-1, 1, 1) == places[:, None] + places).double()


def stacked(first: Tensor, second: Tensor) -> Tensor:
    """The [N, 1, 5, 5] kernels that two [N, 1, 3, 3] amount to."""
    return torch.einsum("kab,na,nb->nk", _products().to(first), first.flatten(1), second.flatten(1)).view(
        -1, 1, 5, 5
    )


def fit_pair(kernels: Tensor) -> tuple[Tensor, Tensor]:
    """By alternating least squares, from several starts."""
    line = CORRELATION ** (torch.arange(5)[:, None] - torch.arange(5)).abs().double()
    weighting = torch.linalg.cholesky(torch.kron(line, line))
    products, goal = (
        torch.einsum("kab,kj->jab", _products(), weighting),
        kernels.flatten(1).double() @ weighting,
    )
    random = torch.Generator().manual_seed(0)
    second = torch.randn(RESTARTS, len(kernels), 9, generator=random, dtype=torch.float64)
    second[0] = torch.eye(9)[4]
    for _ in range(2 * ROUNDS):
        first = second / (second.norm(dim=-1, keepdim=True) + 1e-30)
        design = torch.einsum("jab,rna->rnjb", products, first)
        second = torch.linalg.solve(
            design.mT @ design + 1e-9 * torch.eye(9), (design.mT @ goal[..., None])[..., 0]
        )
    best = ((design @ second[..., None])[..., 0] - goal).square().sum(-1).argmin(0)
    first, second = (
        half[best, torch.arange(len(kernels))].float().view(-1, 1, 3, 3) for half in (first, second)
    )
    return first, second


@torch.no_grad()
def normalized(detector: Detector, split: Split) -> tuple[Detector, dict[str, Any]]:
    """Also returns facts for the report."""
    module, halves = detector.family.with_split_kernels(detector.module)
    if not halves:
        raise InputError("this model has no 5x5 convolution left, so go on to `accelc prune`")
    result, part = replace(detector, module=module.eval()), module.get_submodule
    norms = {layer.name: layer.norm for layer in trace(result).layers}
    originals = {name: detector.module.get_parameter(f"{name}.weight") for name in halves}
    errors = {}
    for second, first in halves.items():
        part(first).weight.data, part(second).weight.data = pair = fit_pair(originals[second])
        errors[second] = originals[second] - stacked(*pair)

    watched = [name for first in halves.values() for name in (first, str(norms[first]))]
    inputs = input_moments(result, split, watched, MEASURED_BATCHES, pairs=False)
    for second, first in halves.items():
        # The BatchNorm between the halves starts as the identity, in training too.
        between, seen = part(norms[first]), inputs[str(norms[first])]
        between.running_var.copy_(seen.spread.clamp(0))
        between.weight.copy_((between.running_var + between.eps).sqrt())
        between.bias.copy_(between.running_mean.copy_(seen.mean))
        part(norms[second]).running_mean -= errors[second].sum((1, 2, 3)) * inputs[first].mean
    missed, whole = (
        sum(float(own.square().sum()) for own in kernels.values()) for kernels in (errors, originals)
    )
    return result, {"layers_split": len(halves), "kernel_error": (missed / whole) ** 0.5}
