"""Gives any network its pruned shape, so that a layout need not list its widths by name."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

Shapes = Mapping[str, Sequence[int]]
"""The shape of each layer's weight, by the layer's name."""
NARROWABLE = (nn.Conv2d, nn.BatchNorm2d)


def narrowed_shapes(module: nn.Module, tensors: Mapping[str, Tensor]) -> dict[str, list[int]]:
    """`tensors` is the module's state, after pruning."""
    layers = (name for name, layer in module.named_modules() if isinstance(layer, NARROWABLE))
    return {name: list(tensors[f"{name}.weight"].shape) for name in layers}


def narrow(module: nn.Module, shapes: Shapes) -> None:
    """Puts new layers of those shapes, with new weights, in the place of the old."""
    for name, old in list(module.named_modules()):
        if name not in shapes:
            continue
        outputs, *rest = shapes[name]
        new: nn.Module
        if isinstance(old, nn.Conv2d):
            groups = outputs if 1 < old.groups == old.out_channels else old.groups
            window = old.kernel_size, old.stride, old.padding, old.dilation
            new = nn.Conv2d(rest[0] * groups, outputs, *window, groups, old.bias is not None)  # type: ignore[arg-type]
        else:
            new = nn.BatchNorm2d(outputs, old.eps, old.momentum)
        module.set_submodule(name, new)
