"""MobileNetV2 (Sandler et al. 2018)."""

from collections import OrderedDict
from typing import NamedTuple

from torch import nn

from accelc.models.channels import scale_channels
from accelc.models.layers import Bottleneck, Classifier, conv_norm, depthwise


class Stage(NamedTuple):
    expansion: int
    channels: int
    blocks: int
    stride: int


STEM_CHANNELS = 32
STAGES = (
    Stage(1, 16, 1, 1),
    Stage(6, 24, 2, 2),
    Stage(6, 32, 3, 2),
    Stage(6, 64, 4, 2),
    Stage(6, 96, 3, 1),
    Stage(6, 160, 3, 2),
    Stage(6, 320, 1, 1),
)
FEATURE_CHANNELS = 1280


def build(width: float = 1.0, classes: int = 1000) -> nn.Module:
    inputs = scale_channels(STEM_CHANNELS, width)
    parts: OrderedDict[str, nn.Module] = OrderedDict(stem=conv_norm(3, inputs, nn.ReLU6, kernel=3, stride=2))
    for number, stage in enumerate(STAGES, 1):
        outputs = scale_channels(stage.channels, width)
        blocks = []
        for stride in [stage.stride] + [1] * (stage.blocks - 1):
            hidden = inputs * stage.expansion
            filters = depthwise(hidden, nn.ReLU6, stride=stride)
            blocks.append(
                Bottleneck(inputs, hidden if hidden > inputs else None, outputs, nn.ReLU6, filters, stride)
            )
            inputs = outputs
        parts[f"stage{number}"] = nn.Sequential(*blocks)
    # As in the paper, narrow networks keep the last layer whole.
    features = scale_channels(FEATURE_CHANNELS, max(width, 1.0))
    parts["features"] = conv_norm(inputs, features, nn.ReLU6)
    parts["classifier"] = Classifier(features, classes)
    return nn.Sequential(parts)
