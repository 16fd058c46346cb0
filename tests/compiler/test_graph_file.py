from dataclasses import asdict

import numpy as np
import pytest
from test_quantize import random_graph, samples, some_convs

from accelc.compiler.graph_file import load_graph, save_graph
from accelc.compiler.quantize import quantize


@pytest.mark.parametrize("seed", range(8))
def test_a_graph_reads_back_as_it_was(seed, tmp_path):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, spread=1)
    for original in (graph, quantize(graph, samples(graph, rng, 2), some_convs(graph, rng))):
        save_graph(original, tmp_path / "graph.npz")
        loaded = load_graph(tmp_path / "graph.npz")
        assert [type(op) for op in (loaded, *loaded.ops)] == [type(op) for op in (original, *original.ops)]
        np.testing.assert_equal(asdict(loaded), asdict(original))
