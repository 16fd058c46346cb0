"""Building blocks that the networks share."""

from collections import OrderedDict
from collections.abc import Callable

from torch import Tensor, nn

Activation = Callable[[], nn.Module]


def conv_norm(
    inputs: int,
    outputs: int,
    activation: Activation | None,
    *,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
) -> nn.Sequential:
    """A convolution padded to keep the map's size, BatchNorm, and an activation if there is one."""
    stages: OrderedDict[str, nn.Module] = OrderedDict(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        norm=nn.BatchNorm2d(outputs),
    )
    if activation:
        stages["activation"] = activation()
    return nn.Sequential(stages)


def depthwise(
    channels: int, activation: Activation | None, *, kernel: int = 3, stride: int = 1
) -> nn.Sequential:
    return conv_norm(channels, channels, activation, kernel=kernel, stride=stride, groups=channels)


class Bottleneck(nn.Module):
    """MobileNet's inverted residual: expand, filter, project, and add the input where the shape is kept."""

    def __init__(
        self,
        inputs: int,
        hidden: int | None,
        outputs: int,
        activation: Activation,
        filters: nn.Module,
        stride: int,
    ) -> None:
        """With no `hidden` width there is no expansion. `filters` applies the stride."""
        super().__init__()
        self.expand = conv_norm(inputs, hidden, activation) if hidden else nn.Identity()
        self.filters = filters
        self.project = conv_norm(hidden or inputs, outputs, None)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        projected: Tensor = self.project(self.filters(self.expand(features)))
        return features + projected if self.residual else projected


class Classifier(nn.Module):
    """Global average pooling and a fully connected layer."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.linear = nn.Linear(channels, classes)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear(self.pool(features).flatten(1))
        return logits
