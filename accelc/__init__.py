"""Compile an ONNX vision network into a verified Zynq-7020 accelerator.

Each command has a function here. Its module loads on first use, so that importing accelc is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from accelc.errors import AccelcError, CheckFailed, InputError

if TYPE_CHECKING:
    from accelc.boards.driver.self_test import self_test as selftest
    from accelc.compiler.build import load_build
    from accelc.compiler.inputs.options import image_options
    from accelc.compiling import compile_model as compile
    from accelc.estimating import estimate
    from accelc.evaluating import evaluate
    from accelc.models.export import export_model as export
    from accelc.monitoring import monitor
    from accelc.running import run
    from accelc.sweeping import sweep
    from accelc.synthesizing import synth
    from accelc.training import normalize, prune, train
    from accelc.verifying import verify

__all__ = [
    "AccelcError",
    "CheckFailed",
    "InputError",
    "compile",
    "estimate",
    "evaluate",
    "export",
    "image_options",
    "load_build",
    "monitor",
    "normalize",
    "prune",
    "run",
    "selftest",
    "sweep",
    "synth",
    "train",
    "verify",
]

_HOMES = {
    "compile": ("compiling", "compile_model"),
    "estimate": ("estimating", "estimate"),
    "evaluate": ("evaluating", "evaluate"),
    "export": ("models.export", "export_model"),
    "image_options": ("compiler.inputs.options", "image_options"),
    "load_build": ("compiler.build", "load_build"),
    "monitor": ("monitoring", "monitor"),
    "normalize": ("training", "normalize"),
    "prune": ("training", "prune"),
    "run": ("running", "run"),
    "selftest": ("boards.driver.self_test", "self_test"),
    "sweep": ("sweeping", "sweep"),
    "synth": ("synthesizing", "synth"),
    "train": ("training", "train"),
    "verify": ("verifying", "verify"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'accelc' has no attribute {name!r}")
    module, function = _HOMES[name]
    return getattr(import_module(f"accelc.{module}"), function)
