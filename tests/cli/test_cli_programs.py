"""A model that takes several accelerator programs, through every command."""

import json
import shutil

import numpy as np
import pytest
from command_line import accelc, compiling, contents, fails, succeeds
from onnx_models import Net, run_onnxruntime


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """The CPU works first, twice in the middle and last, and a skip connection passes a program."""
    net = Net()
    first = net.op("Relu", net.conv(net.op("Sin", net.input(1, 3, 12, 16)), 8, 3))
    x = net.conv(net.op("LRN", first, size=3, alpha=0.5, name="local"), 8, 3)
    x = net.op("Erf", x)
    features = net.op("Add", net.conv(net.op("Relu", x), 8, 3), first)
    scores = net.op("Softmax", net.dense(net.op("GlobalAveragePool", features), 5))
    folder = tmp_path_factory.mktemp("chain")
    model = net.save(folder / "chain.onnx", scores, features, first)
    report = succeeds(*compiling(model, folder / "build", "--dump", folder / "stages"))
    return model, folder / "build", report


def test_the_report_lists_each_cpu_operator_with_its_cost(chain):
    _, build, report = chain
    assert report["programs"] == 3 and report["sqnr_db"] > 45 and report["sqnr_reference"] == "onnxruntime"
    assert report["host_ops"] == ["Sin", "LRN", "Erf", "Softmax"]
    costs = report["host_costs"]
    assert [(cost["after_program"], cost["values_in"]) for cost in costs] == [
        (0, 576),
        (1, 1536),
        (2, 1536),
        (3, 5),
    ]
    assert all(cost["measured_ms"] > 0 and cost["reason"] for cost in costs)
    assert all("no such operator" in cost["reason"] for cost in costs[:-1])
    assert "Program 3:" in (build / "schedule.txt").read_text()
    assert "Program 3:" in next((build.parent / "stages").glob("*-quantize.txt")).read_text()


def test_the_build_is_reproducible_and_leaves_whole(chain, model, compiled, tmp_path):
    text = accelc(*compiling(chain[0], "build")).stdout
    assert "LRN node 'local'" in text and "measured in onnxruntime" in text
    assert "for 3 programs together, without the CPU's time" in text
    assert contents(tmp_path / "build") == contents(chain[1])
    succeeds(*compiling(model, "build"))
    assert contents(tmp_path / "build") == contents(compiled)


def test_a_later_program_replaces_no_one_elses_file(chain, build):
    (build / "weights.2.bin").write_text("mine")
    before = contents(build)
    assert "not part of an accelc build" in fails(*compiling(chain[0], build))
    assert contents(build) == before


def test_a_missing_later_program_is_damage(chain, inputs, tmp_path):
    shutil.copytree(chain[1], "build")
    (tmp_path / "build/program.3.bin").unlink()
    assert "damaged" in fails("run", "build", inputs)


def test_run_returns_the_models_outputs_on_golden_and_rtl(chain, inputs, tmp_path):
    model, build, _ = chain
    for backend in ("golden", "rtl"):
        assert (
            succeeds("run", build, inputs, "--backend", backend, "-o", f"{backend}.npz")["saturations"] == 0
        )
    assert (tmp_path / "golden.npz").read_bytes() == (tmp_path / "rtl.npz").read_bytes()
    expected, found = run_onnxruntime(model, {"input": np.load(inputs)[1:]}), np.load("rtl.npz")
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name][1:], values, atol=0.02)


def test_verify_checks_every_program_and_sums_their_cycles(chain, tmp_path):
    build = shutil.copytree(chain[1], tmp_path / "build")
    report = succeeds("verify", build, "--float", "--profile")
    assert report["mismatches"] == 0 and report["values_compared"] >= 3 * 1536 + 5
    assert len(report["cycles_by_program"]) == 3 and report["cycles"] == sum(report["cycles_by_program"])
    assert sum(group["cycles"] for group in report["profile"]["groups"]) == report["cycles"]
    assert len(report["layers"]) >= 6 and min(layer["sqnr_db"] for layer in report["layers"]) > 40
    events = json.loads((build / "timeline.json").read_text())["traceEvents"]
    assert max(event.get("ts", 0) for event in events) > sum(report["cycles_by_program"][:2]) / 150

    weights = np.fromfile(build / "weights.2.bin", np.uint8)
    weights[-len(weights) // 4 :] ^= 4
    weights.tofile(build / "weights.2.bin")
    result = accelc("verify", build, "--float")
    assert result.exit_code == 1 and "of program 2" in result.stderr and "without the CPU's" in result.stdout


@pytest.mark.parametrize(("op_type", "odd"), [("Tan", 1.57), ("Acosh", 0.5)])
def test_a_value_from_the_cpu_that_does_not_fit_is_counted(op_type, odd):
    net = Net()
    x = net.op("Conv", net.input(1, 1, 4, 4), np.ones((1, 1, 1, 1)))
    output = net.conv(net.op(op_type, x), 4)
    net.save("model.onnx", output)
    np.save("usual.npy", np.random.default_rng(0).uniform(1.1, 1.3, (16, 1, 4, 4)).astype("f"))
    np.save("odd.npy", np.full((1, 1, 4, 4), odd, "f"))
    succeeds(*compiling("model.onnx", "build", "--calib", "usual.npy"))
    assert succeeds("run", "build", "odd.npy", "-o", "out.npz")["saturations"] >= 16
    assert np.isfinite(np.load("out.npz")[output]).all()
