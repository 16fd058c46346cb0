"""Any groups and any tilings, not only those that the search prefers, give golden's words on the RTL."""

import os

import numpy as np
import pytest
from onnx_models import save_random_model

from accelc.boards.board import load_board
from accelc.compiler.frontend.importer import import_onnx
from accelc.compiler.frontend.passes import PASSES
from accelc.compiler.quantize import quantize
from accelc.compiler.schedule.fusion import GroupBuilder
from accelc.compiler.schedule.generate import generate_program
from accelc.compiler.schedule.groups import Overlap, Tiling
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.plan import Plan
from accelc.core_cache import core_verilog
from accelc.frames import memory_image
from accelc.golden.graph import Warp
from accelc.golden.model import evaluate, to_words
from accelc.hw.layout import unpack_tensor
from accelc.sim.frame import simulate
from accelc.sim.request import Stress

BOARD = load_board("ax7z020")
SEEDS = range(*map(int, os.environ.get("SCHEDULE_SEEDS", "0:60").split(":")))


@pytest.fixture(scope="module")
def verilog(tmp_path_factory):
    path = tmp_path_factory.mktemp("core") / "core.v"
    path.write_text(core_verilog(BOARD.architecture))
    return path


def random_group(rng, network, end):
    kernel = network.nodes[end - 1].kernel
    banded = kernel and isinstance(kernel.op, Warp) and rng.random() < 0.5
    while True:
        choices = (1, 2, 3, 5, 30), (1, 2, 3, 6, 4096, 4096, 4096), (1, 1, 2, 3)
        tiling = Tiling(
            *(int(rng.choice(values)) for values in choices),
            Overlap(rng.integers(len(Overlap))),
            lent=rng.choice([0, 1, 10]),
            band_rows=int(rng.integers(2, 6)) if banded else 0,
        )
        builder, group = GroupBuilder(network, end, tiling), None
        for _ in range(1 if banded else rng.integers(1, 9)):
            if not builder.extend():
                break
            group = builder.group() or group
        if group:
            return group


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_schedule_equals_golden(tmp_path, verilog, seed):
    rng = np.random.default_rng(seed)
    model = import_onnx(save_random_model(tmp_path / "model.onnx", seed), {})
    for _, rewrite in PASSES:
        model = rewrite(model)
    network = Network(model.graph, BOARD.architecture, BOARD, ("winograd", "auto", "gemm")[seed % 3])
    groups = [random_group(rng, network, len(network.nodes))]
    while groups[0].start:
        groups.insert(0, random_group(rng, network, groups[0].start))
    plan = Plan(network, tuple(groups), 0)

    inputs = {name: rng.uniform(-1, 1, shape).astype("f") for name, shape in model.graph.inputs.items()}
    graph = quantize(model.graph, [inputs], plan.winograd_convs)
    words = {name: to_words(values, graph.fraction_bits[name])[0] for name, values in inputs.items()}
    program = generate_program(graph, plan)
    stress = Stress(seed, *((0.4, 200) if seed % 2 else ()))
    frame = simulate(verilog, memory_image(program, words), BOARD, cycle_limit=20_000_000, stress=stress)

    golden = evaluate(graph, words)
    assert set(graph.outputs) <= set(program.tensor_offsets)
    for name, offset in program.tensor_offsets.items():
        found = unpack_tensor(frame.memory, offset, graph.shapes[name])
        assert np.array_equal(found, golden.tensors[name]), f"{name} differs in\n{plan.describe()}"
