"""Compiles one model and runs a frame of it, timing each step."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from accelc.bench import peak_memory
from accelc.compiler.build import Build
from accelc.compiler.chain import before_tail, run_chain
from accelc.compiler.frontend.importer import read_source
from accelc.compiler.frontend.roles import multiply_accumulates
from accelc.errors import InputError
from accelc.verifying import Verification, generated_input, verify

# The plain bound's machine: multiply-accumulates, depthwise ones, and bytes in a cycle.
PLAIN_PRODUCTS, PLAIN_DEPTHWISE_PRODUCTS, PLAIN_BYTES = 256, 32, 20


@dataclass(frozen=True)
class Measurement:
    name: str
    engines: str
    gop: float
    sqnr_db: float
    plain_bound: float
    verification: Verification
    compile_seconds: float
    compile_bytes: int
    golden_seconds: float
    verify_seconds: float


def plain_bound(model: Path, build: Build) -> float:
    """Cycles that the model's products would take one by one on a plain machine, whatever our design does."""
    source, _ = read_source(model, {port.name: port.shape for port in build.interface.inputs})
    cycles = 0.0
    for node in source.nodes:
        if products := multiply_accumulates(source, [node]):
            shapes = [source.shapes[name] for name in (*node.inputs[:2], node.outputs[0])]
            depthwise = node.attributes.get("group", 1) > 1 and shapes[1][1] == 1
            rate = PLAIN_DEPTHWISE_PRODUCTS if depthwise else PLAIN_PRODUCTS
            cycles += max(products / rate, 2 * sum(map(math.prod, shapes)) / PLAIN_BYTES)
    return cycles


def measure(model: Path, folder: Path, engines: str, compile_options: Sequence[str]) -> Measurement:
    """`compile` runs as the command, in a process of its own, so that its time and memory are a user's."""
    command = [sys.executable, "-m", "accelc", "compile", "--json", "--engines", engines, "-o", str(folder)]
    start = time.perf_counter()
    watched = [sys.executable, "-m", peak_memory.__name__, *command, *compile_options, "--", str(model)]
    report, peak_bytes = map(json.loads, subprocess.check_output(watched).splitlines())
    compile_seconds = time.perf_counter() - start
    if "error" in report:
        raise InputError(f"{model} did not compile, so there is nothing to measure")

    start = time.perf_counter()
    verification = verify(folder, profile=True)
    verify_seconds = time.perf_counter() - start

    build = verification.build
    sample = generated_input(build).read(0)
    start = time.perf_counter()
    run_chain(before_tail(build.parts), sample)
    golden_seconds = time.perf_counter() - start
    return Measurement(
        model.stem,
        engines,
        report["gop"],
        report["sqnr_db"],
        plain_bound(model, build),
        verification,
        compile_seconds,
        peak_bytes,
        golden_seconds,
        verify_seconds,
    )
