from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from attention_graphs import Sketch, random_attention_graph
from onnx_models import save_random_model

from accelc.boards.board import load_board
from accelc.compiler.explore.workload import load_workload
from accelc.compiler.schedule.breakdown import breakdown
from accelc.compiler.schedule.buffers import Box
from accelc.compiler.schedule.ddr import MemoryWalk
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.plan import plan_schedule, plan_schedules

BOARD = load_board("ax7z020")


@pytest.mark.parametrize("seed", range(4))
def test_plans_made_together_equal_those_made_alone(tmp_path, seed):
    [graph] = load_workload(save_random_model(tmp_path / "model.onnx", seed), {}).graphs
    names = (
        "scratchpad_kib",
        "axi_ports",
        "clock_mhz",
        "paired_products",
        "dense_winograd",
        "depthwise_winograd",
    )
    choices = product((32, 384), (1, 4), (100, 150), *[(False, True)] * 3)
    architectures = [replace(BOARD.architecture, **dict(zip(names, each, strict=True))) for each in choices]
    plans = plan_schedules(graph, architectures, BOARD)
    for index in np.random.default_rng(seed).choice(len(plans), 6):
        assert plans[index].describe() == plan_schedule(graph, architectures[index], BOARD).describe()


@pytest.mark.parametrize("seed", range(6))
def test_a_breakdown_divides_the_whole_frame(seed):
    plan = plan_schedule(random_attention_graph(seed), BOARD.architecture, BOARD)
    found = breakdown(plan)
    assert [layer.name for layer in found.layers] == [node.name for node in plan.network.nodes]
    assert found.cycles == plan.estimated_cycles
    assert min(layer.cycles for layer in found.layers) >= 0


def test_folding_heads_takes_one_read_for_each_row_of_the_map():
    sketch = Sketch(np.random.default_rng(0), (64, 20, 20))
    graph = sketch.graph(sketch.gather(["x"], sketch.words("x").reshape(2, 4, 400).swapaxes(0, 1)))
    network = Network(graph, BOARD.architecture, BOARD, "auto")
    reads = list(network.move_reads(graph.ops[0], Box(range(2), range(4), range(400))))
    assert [read.walk.offset for read in reads] == list(range(0, 3200, 160))
    assert {(read.walk.words, read.walk.runs) for read in reads} == {(160, 1)}


def test_a_walk_costs_its_blocks_its_bursts_and_its_pages():
    assert MemoryWalk(0, 7).traffic() == (8, 1, pytest.approx(128 + 16 + 64, abs=2))
    lone_words = MemoryWalk(0, 0, last_row=9, row_step=1000).traffic()
    assert lone_words == (10, 10, 10 * (32 + 16 + 64))
