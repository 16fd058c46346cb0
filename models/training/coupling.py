"""Which channels of a network can only be removed together, found by tracing it."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.fx.passes.shape_prop import ShapeProp

from accelc.models.training.detector import Detector

CHANNELWISE = (nn.Identity, nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU, nn.MaxPool2d, nn.Upsample)
NORM_AXES = dict.fromkeys(("weight", "bias", "running_mean", "running_var"), 0)

Kept = Mapping[str, Tensor]
"""For each group, a mask of the channels that stay."""


class Layer(NamedTuple):
    """A module with weights. A group is named after the first convolution that makes it."""

    name: str
    sources: tuple[str, ...]
    """The groups of its input, as they were concatenated."""
    makes: str | None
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

    def mask(self, groups: tuple[str, ...], kept: Kept) -> Tensor:
        return torch.cat(
            [kept.get(group, torch.ones(self.widths[group], dtype=torch.bool)) for group in groups]
        )

    def by_group(self, groups: tuple[str, ...], values: Tensor) -> list[tuple[str, Tensor]]:
        return list(zip(groups, values.split([self.widths[group] for group in groups]), strict=True))


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return hasattr(m, "CHANNEL_AXES") or super().is_leaf_module(m, module_qualified_name)


class _Flow(NamedTuple):
    groups: tuple[str, ...]
    scales: Tensor


class _Walk:
    """Follows the groups through a traced network. A sum joins the groups of its terms."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.found = module, Coupling()
        self.flows: dict[Any, _Flow] = {}
        self.joined: dict[str, str] = {}
        self.reads: list[_Flow] = []
        self.fixed: list[str] = []

    def root(self, group: str) -> str:
        return self.root(self.joined[group]) if group in self.joined else group

    def _new_group(self, name: str, width: int) -> _Flow:
        self.found.widths[name] = width
        return _Flow((name,), torch.full((width,), torch.inf))

    def _record(self, node: fx.Node, axes: Mapping[str, int], *, dense: bool = False) -> None:
        name, pixels = str(node.target), node.meta["tensor_meta"].shape[2:].numel()
        after = (str(user.target) for user in node.users if user.op == "call_module")
        norm = next(
            (user for user in after if isinstance(self.module.get_submodule(user), nn.BatchNorm2d)), None
        )
        self.found.layers.append(
            Layer(name, self.flows[node.args[0]].groups, name if dense else None, axes, pixels, norm)
        )

    def _through_module(self, node: fx.Node) -> _Flow:
        layer: Any = self.module.get_submodule(str(node.target))
        source = self.flows[node.args[0]]
        if isinstance(layer, nn.Conv2d) and layer.groups == 1:
            self._record(node, {"weight": 1}, dense=True)
            self.reads.append(source)
            return self._new_group(str(node.target), layer.out_channels)
        if isinstance(layer, nn.BatchNorm2d):
            self._record(node, NORM_AXES)
            return source._replace(scales=layer.weight.detach().abs().cpu())
        if isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels == layer.out_channels:
            self._record(node, dict.fromkeys(layer.state_dict(), 0))
        elif not isinstance(layer, CHANNELWISE):
            self._record(node, layer.CHANNEL_AXES)
        return source

    def visit(self, node: fx.Node) -> None:
        arguments: Any = node.args
        if node.op == "placeholder":
            self.flows[node] = self._new_group(node.name, node.meta["tensor_meta"].shape[1])
            self.fixed.append(node.name)
        elif node.op == "output":
            self.fixed += [group for source in node.all_input_nodes for group in self.flows[source].groups]
        elif node.op == "call_module":
            self.flows[node] = self._through_module(node)
        elif node.target is torch.cat and arguments[1:] == (1,):
            groups, scales = zip(*(self.flows[part] for part in arguments[0]), strict=True)
            self.flows[node] = _Flow(sum(groups, ()), torch.cat(scales))
        elif node.target is operator.add:
            first, second = (self.flows[term] for term in arguments)
            for one, other in zip(map(self.root, first.groups), map(self.root, second.groups), strict=True):
                if one != other:
                    self.joined[other] = one
            self.flows[node] = _Flow(first.groups, first.scales.maximum(second.scales))
        else:
            raise NotImplementedError(f"pruning cannot follow channels through {node.target}")

    def result(self) -> Coupling:
        found, fixed = self.found, set(map(self.root, self.fixed))
        found.layers = [
            layer._replace(
                sources=tuple(map(self.root, layer.sources)), makes=layer.makes and self.root(layer.makes)
            )
            for layer in found.layers
        ]
        for flow in self.reads:
            for group, scales in found.by_group(tuple(map(self.root, flow.groups)), flow.scales):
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
