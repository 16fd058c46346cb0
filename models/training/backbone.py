"""Starts ECSMv3's backbone from timm's MobileNetV3-Large, which was trained on ImageNet."""

from collections.abc import Mapping
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from accelc.errors import InputError
from accelc.models.ecsmv3_attention import Cbam, SqueezeExcite
from accelc.models.ecsmv3_yolo import Ecsmv3Yolo
from accelc.models.networks import IMAGENET_MEAN, IMAGENET_STD

REPOSITORY = "timm/mobilenetv3_large_100.ra_in1k"
BLOCKS_PER_STAGE = (1, 2, 3, 4, 2, 3)

Weights = Mapping[str, Tensor]


def download_backbone() -> Weights:
    try:
        return load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    except Exception as error:  # The hub's client raises those of its HTTP library too.
        raise InputError(
            f"cannot download {REPOSITORY} from Hugging Face ({type(error).__name__}): check the connection, "
            "or give --no-pretrained"
        ) from error


def _load(layer: nn.Module, weights: Weights, prefix: str) -> None:
    layer.load_state_dict({name: weights[f"{prefix}.{name}"] for name in layer.state_dict()})


def _load_pair(layer: Any, weights: Weights, conv: str, norm: str) -> None:
    _load(layer.conv, weights, conv)
    _load(layer.norm, weights, norm)


def expected_outputs(layer: Any) -> Tensor:
    """[channels]: the mean after a BatchNorm and its activation, were the normalized values Gaussian."""
    quantiles = torch.special.ndtri(torch.linspace(0.01, 0.99, 50))[:, None]
    return layer[2:](layer.norm.bias + layer.norm.weight * quantiles).mean(0)


def _load_attention(block: Any, weights: Weights, prefix: str) -> None:
    own = block.filters.attention
    channels = block.project.conv.in_channels
    original = own if isinstance(own, SqueezeExcite) else SqueezeExcite(channels, channels)
    _load(original.squeeze, weights, f"{prefix}.conv_reduce")
    _load(original.excite, weights, f"{prefix}.conv_expand")
    if own is original:
        return
    # The new gates start at one half, and the projection takes over the old gates' usual values.
    means = expected_outputs(block.filters.depthwise).view(1, -1, 1, 1)
    usual = nn.functional.hardsigmoid(original.excite(original.squeeze(means).relu()))
    gates = (own.excite, own.spatial) if isinstance(own, Cbam) else (own.neighbours,)
    for gate in gates:
        gate.weight.zero_()
    block.project.conv.weight.mul_(usual * 2 ** len(gates))


@torch.no_grad()
def load_backbone(module: Ecsmv3Yolo, weights: Weights) -> None:
    stem: Any = module.stem
    _load_pair(stem, weights, "conv_stem", "bn1")
    # These weights expect ImageNet's preprocessing, and the detector's inputs are in 0..1.
    mean, std = (torch.tensor(values).view(3, 1, 1) / 255 for values in (IMAGENET_MEAN, IMAGENET_STD))
    stem.norm.running_mean += (stem.conv.weight.div_(std) * mean).sum((1, 2, 3))

    places = [
        f"blocks.{stage}.{index}" for stage, count in enumerate(BLOCKS_PER_STAGE) for index in range(count)
    ]
    block: Any
    for block, place in zip(module.blocks, places, strict=True):
        layers = {"conv_pw": block.expand, "conv_dw": block.filters.depthwise, "conv_pwl": block.project}
        if isinstance(block.expand, nn.Identity):
            layers = {"conv_dw": block.filters.depthwise, "conv_pw": block.project}
        for number, (name, layer) in enumerate(layers.items(), 1):
            _load_pair(layer, weights, f"{place}.{name}", f"{place}.bn{number}")
        if hasattr(block.filters, "attention"):
            _load_attention(block, weights, f"{place}.se")
