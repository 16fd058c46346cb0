"""These simulate the whole core."""

import json

import numpy as np
import pytest
from command_line import accelc, succeeds

from accelc import load_build
from accelc.frames import memory_image


def test_a_generated_input(build):
    report = succeeds("verify", build, "--float")
    assert report["mismatches"] == 0 and report["values_compared"] >= 16 * 12 * 16 + 5
    assert report["latency_ms"] == pytest.approx(report["cycles"] / 150e3)
    assert report["units"]["ARRAY"]["busy"] > 0
    assert len(report["layers"]) > 4 and min(layer["sqnr_db"] for layer in report["layers"]) > 45


def test_every_input_is_compared(build, inputs):
    text = accelc("verify", build, inputs).stdout
    assert "0 mismatches" in text and "of 2 frames" in text and "Latency, simulated" in text


def test_a_mismatch_names_the_layer(build):
    weights = np.fromfile(build / "weights.bin", np.uint8)
    weights[-len(weights) // 4 :] ^= 4
    weights.tofile(build / "weights.bin")
    result = accelc("verify", build, "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 1 and report["mismatches"] > 0
    assert any(f"first in the layer {op.name!r}" in report["error"] for op in load_build(build).graph.ops)
    assert "at channel" in report["error"]


def test_run_gives_the_same_on_rtl_and_golden(build, inputs, tmp_path):
    for backend in ("golden", "rtl"):
        succeeds("run", build, inputs, "--backend", backend, "-o", f"{backend}.npz")
    assert (tmp_path / "golden.npz").read_bytes() == (tmp_path / "rtl.npz").read_bytes()


def test_memory_that_the_program_is_not_given_holds_garbage(build):
    loaded = load_build(build)
    memory = memory_image(loaded.program, {})
    start = loaded.program.tensor_offsets[loaded.graph.outputs[0]]
    assert len(set(memory[start : start + 4096])) == 256


def test_an_unsafe_program_is_refused_before_it_runs(build):
    program = bytearray((build / "program.bin").read_bytes())
    program[0] = 0
    (build / "program.bin").write_bytes(program)
    result = accelc("verify", build, "--json")
    assert result.exit_code == 1 and "unsafe: the queue of LOAD" in json.loads(result.stdout)["error"]
