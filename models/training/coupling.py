"""Which channels of a network can only be removed together, found by tracing it."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.fx.passes.shape_prop import ShapeProp, TensorMetadata

from accelc.models.training.channel_groups import ChannelGroups, Groups
from accelc.models.training.detector import Detector

CHANNELWISE = (nn.Identity, nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU, nn.MaxPool2d, nn.Upsample)
GATES = (torch.sigmoid, nn.functional.hardsigmoid)
SUMS, PRODUCTS = (operator.add, operator.sub), (operator.mul, operator.truediv)
NORM_AXES = dict.fromkeys(("weight", "bias", "running_mean", "running_var"), 0)

Kept = Mapping[str, Tensor]
"""For each group, a mask of the channels that stay."""


class Layer(NamedTuple):
    """A module with weights. A group is named after the first convolution that makes it."""

    name: str
    sources: Groups
    """The groups of its input, as they were concatenated."""
    makes: Groups
    """For a dense convolution. Any other layer passes its groups on."""
    axes: Mapping[str, int]
    """For each tensor that runs along the input's channels: on which axis."""
    pixels: int
    norm: str | None
    """The BatchNorm that follows it."""


@dataclass
class Coupling:
    layers: list[Layer] = field(default_factory=list)
    widths: dict[str, int] = field(default_factory=dict)
    scales: dict[str, Tensor] = field(default_factory=dict)
    """For each group that can be pruned: the largest |γ| of the last BatchNorms before its readers."""

    @property
    def readers(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.makes]

    def mask(self, groups: Groups, kept: Kept) -> Tensor:
        return torch.cat(
            [kept.get(group, torch.ones(self.widths[group], dtype=torch.bool)) for group in groups]
        )

    def by_group(self, groups: Groups, values: Tensor) -> list[tuple[str, Tensor]]:
        return list(zip(groups, values.split([self.widths[group] for group in groups]), strict=True))


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return hasattr(m, "CHANNEL_AXES") or super().is_leaf_module(m, module_qualified_name)


class _Flow(NamedTuple):
    groups: Groups
    scales: Tensor
    """Infinite where no BatchNorm says how much a channel matters."""


def _shape(node: fx.Node) -> torch.Size:
    """Empty for a value that is no tensor."""
    found = node.meta.get("tensor_meta")
    return found.shape if isinstance(found, TensorMetadata) else torch.Size()


def _channel_range(node: fx.Node) -> range | None:
    """For `tensor[:, start:stop]`. The network must work out those bounds from its layers' widths."""
    match node.args:
        case (fx.Node() as source, (slice() as batch, slice(step=None) as part)) if batch == slice(None):
            return range(_shape(source)[1])[part] if node.all_input_nodes == [source] else None
    return None


class _Walk:
    """Follows the groups through a traced network.

    Arithmetic joins the groups of its operands, and a slice divides them. Whatever else reads a tensor, such
    as attention's reshaping, keeps all of its channels.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module, self.groups = module, ChannelGroups()
        self.found = Coupling(widths=self.groups.widths)
        self.flows: dict[Any, _Flow] = {}
        self.reads: list[_Flow] = []
        self.fixed: list[str] = []

    def _new_group(self, name: str, width: int) -> _Flow:
        return _Flow(self.groups.new(name, width), torch.full((width,), torch.inf))

    def _record(self, node: fx.Node, axes: Mapping[str, int], makes: Groups = ()) -> None:
        after = (str(user.target) for user in node.users if user.op == "call_module")
        norm = next(
            (user for user in after if isinstance(self.module.get_submodule(user), nn.BatchNorm2d)), None
        )
        sources, pixels = self.flows[node.args[0]].groups, _shape(node)[2:].numel()
        self.found.layers.append(Layer(str(node.target), sources, makes, axes, pixels, norm))

    def _through_module(self, node: fx.Node) -> _Flow | None:
        layer: Any = self.module.get_submodule(str(node.target))
        source = self.flows[node.args[0]]
        if isinstance(layer, nn.Conv2d) and layer.groups == 1:
            made = self._new_group(str(node.target), layer.out_channels)
            self._record(node, {"weight": 1}, made.groups)
            self.reads.append(source)
            return made
        if isinstance(layer, nn.BatchNorm2d):
            self._record(node, NORM_AXES)
            return source._replace(scales=layer.weight.detach().abs().cpu())
        if isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels == layer.out_channels:
            self._record(node, dict.fromkeys(layer.state_dict(), 0))
        elif hasattr(layer, "CHANNEL_AXES"):
            self._record(node, layer.CHANNEL_AXES)
        elif not isinstance(layer, CHANNELWISE):
            return None
        return source

    def _through_arithmetic(self, node: fx.Node) -> _Flow | None:
        if any(_shape(source)[:2] != _shape(node)[:2] for source in node.all_input_nodes):
            return None
        first, *others = (self.flows[source] for source in node.all_input_nodes)
        for other in others:
            self.groups.join(first.groups, other.groups)
            combine = torch.maximum if node.target in SUMS else torch.minimum
            first = first._replace(scales=combine(first.scales, other.scales))
        return first

    def _through_function(self, node: fx.Node) -> _Flow | None:
        arguments: Any = node.args
        if node.target is torch.cat and arguments[1:] == (1,):
            groups, scales = zip(*(self.flows[part] for part in arguments[0]), strict=True)
            return _Flow(sum(groups, ()), torch.cat(scales))
        if node.target in SUMS + PRODUCTS:
            return self._through_arithmetic(node)
        if node.target in GATES:
            source = self.flows[arguments[0]]
            return source._replace(scales=torch.full_like(source.scales, torch.inf))
        if node.target is operator.getitem and (part := _channel_range(node)):
            source = self.flows[arguments[0]]
            before, _ = self.groups.cut(source.groups, part.stop)
            return _Flow(self.groups.cut(before, part.start)[1], source.scales[part.start : part.stop])
        return None

    def visit(self, node: fx.Node) -> None:
        shape, flow = _shape(node), None
        if len(shape) == 4:
            flow = self._through_module(node) if node.op == "call_module" else self._through_function(node)
        if flow is None:
            flow = self._new_group(f"{node.op} {node.name}", shape[1:2].numel())
            for touched in (flow, *(self.flows[source] for source in node.all_input_nodes)):
                self.fixed += touched.groups
        self.flows[node] = flow

    def result(self) -> Coupling:
        found, current = self.found, self.groups.current
        found.layers = [
            layer._replace(sources=current(layer.sources), makes=current(layer.makes))
            for layer in found.layers
        ]
        fixed = set(current(self.fixed))
        for flow in self.reads:
            for group, scales in found.by_group(current(flow.groups), flow.scales):
                if group not in fixed:
                    found.scales[group] = scales.maximum(found.scales.get(group, scales))
        return found


@torch.no_grad()
def trace(detector: Detector) -> Coupling:
    module = detector.module.eval()
    graph, walk = _Tracer().trace(module), _Walk(module)
    image = next(module.parameters()).new_zeros(1, 3, detector.size, detector.size)
    ShapeProp(fx.GraphModule(module, graph)).propagate(image)
    for node in graph.nodes:
        walk.visit(node)
    return walk.result()
