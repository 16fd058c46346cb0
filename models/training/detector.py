"""A network with what it takes to read its outputs, and what the trainer needs to know of its kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol

from torch import Tensor, nn

from accelc.compiler.inputs.options import ImageOptions, options_from_metadata
from accelc.models.networks import NETWORKS, Network
from accelc.models.training.batches import Targets
from accelc.models.training.families import FAMILIES


class Family(Protocol):
    """What makes one network trainable. A layout is a dataclass, kept as `network.layout`."""

    DECODER: str
    ANCHORS: int

    def build(self, layout: dict[str, Any]) -> nn.Module: ...

    def start(self, classes: int, width: float, attention: str, pretrained: bool) -> nn.Module:
        """Also takes, by name, the options that `shape_options.py` lists for its network."""

    def with_classes(self, module: Any, sources: Sequence[int | None]) -> nn.Module:
        """`sources` gives, for each new class, the old one that it continues."""

    def with_split_kernels(self, module: Any) -> tuple[Any, dict[str, str]]:
        """Also maps each 5x5 convolution, now a 3x3 yet to be set, to the new one before it.

        A family with no such convolution leaves this out.
        """

    def shaped_like(self, module: Any, tensors: Mapping[str, Tensor]) -> nn.Module:
        """A network that these narrower tensors of `module` load into."""

    def stages(self, module: Any) -> Sequence[nn.Module]:
        """Of the backbone, in order."""

    def pace(self, parameter: str) -> float:
        """The factor on that parameter's learning rate."""

    def loss(
        self, outputs: Sequence[Tensor], targets: Targets, anchors: Sequence[float], size: int
    ) -> Tensor: ...


def family_of(name: str) -> Any:
    return resolve_name(FAMILIES[name])


@dataclass(frozen=True)
class Detector:
    name: str
    module: nn.Module
    size: int
    names: tuple[str, ...]
    anchors: tuple[float, ...]

    @property
    def family(self) -> Family:
        return family_of(self.name)

    @property
    def network(self) -> Network:
        return NETWORKS[self.name]

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.module.parameters())

    @property
    def metadata(self) -> dict[str, str]:
        own = {
            "decoder": self.family.DECODER,
            "anchors": ",".join(map(str, self.anchors)),
            "names": repr(list(self.names)),
        }
        return self.network.metadata | {f"accelc.{name}": value for name, value in own.items() if value}

    @property
    def options(self) -> ImageOptions:
        return options_from_metadata(self.metadata)

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return self.family.loss(self.module(*images.split(3, 1)), targets, self.anchors, images.shape[-1])
