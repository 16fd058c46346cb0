"""ResNet-18 (He et al. 2016)."""

from collections import OrderedDict

from torch import Tensor, nn

from accelc.models.channels import scale_channels
from accelc.models.layers import Classifier, conv_norm

STAGE_CHANNELS = (64, 128, 256, 512)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = conv_norm(inputs, outputs, nn.ReLU, kernel=3, stride=stride)
        self.second = conv_norm(outputs, outputs, None, kernel=3)
        self.shortcut = nn.Identity() if stride == 1 else conv_norm(inputs, outputs, None, stride=stride)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.relu(self.second(self.first(features)) + self.shortcut(features))


def build(width: float = 1.0, classes: int = 1000) -> nn.Module:
    inputs = scale_channels(STAGE_CHANNELS[0], width)
    stages: OrderedDict[str, nn.Module] = OrderedDict(
        stem=conv_norm(3, inputs, nn.ReLU, kernel=7, stride=2), pool=nn.MaxPool2d(3, 2, 1)
    )
    for number, channels in enumerate(STAGE_CHANNELS, 1):
        outputs = scale_channels(channels, width)
        blocks = BasicBlock(inputs, outputs, 1 if number == 1 else 2), BasicBlock(outputs, outputs, 1)
        stages[f"stage{number}"] = nn.Sequential(*blocks)
        inputs = outputs
    stages["classifier"] = Classifier(inputs, classes)
    return nn.Sequential(stages)
