"""The part of exporting that needs torch."""

import importlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from onnx_ir import to_proto
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from accelc.models.networks import Network
from accelc.models.reparameterization import folded
from accelc.models.untrained import fit_random_weights

OPSET = 20
"""The first with AffineGrid."""


def random_network(network: Network, size: tuple[int, int], seed: int, **widths: Any) -> nn.Module:
    if "parts" in network.inputs:
        widths["size"] = size
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        module: nn.Module = importlib.import_module(network.module).build(**widths)
        mean, std = torch.tensor(network.mean), torch.tensor(network.std)
        fit_random_weights(module, size, mean, std, len(network.inputs))
    return folded(module)


def to_onnx(
    module: nn.Module, network: Network, size: tuple[int, int], *, optimize: bool = True
) -> onnx.ModelProto:
    with _quiet_exporter():
        program = torch.onnx.export(
            module,
            tuple(torch.zeros(1, 3, *size) for _ in network.inputs),
            input_names=list(network.inputs),
            output_names=list(network.outputs),
            opset_version=OPSET,
            optimize=optimize,
            verbose=False,
        )
    assert program is not None
    # The exporter's notes hold stack traces, with this machine's paths.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props.update(network.metadata)
    return to_proto(program.model)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter warns of its own deprecations, and of a missing torchvision that nothing here uses."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
