import csv
import json
import shutil
import subprocess
import sys

import pytest
from command_line import accelc, contents, fails, succeeds
from onnx_models import Net

from accelc import estimate, sweep
from accelc.compiler.explore import cluster as cluster_module
from accelc.compiler.explore import sweep as sweep_module
from accelc.compiler.explore.cluster import local_cluster

KEYS = ("cycles", "latency_ms", "dsp", "lut", "ff", "bram36", "fits")
RANGES = {"array_outputs": "8,24,32", "scratchpad_kib": "16,128", "clock_mhz": "100,150"}
ONE_POINT = {"array_outputs": "8"}


@pytest.fixture(scope="module")
def address():
    with local_cluster(1) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def swept(model, tmp_path_factory):
    """By a script with no main guard, on local processes."""
    folder = tmp_path_factory.mktemp("swept")
    call = f"accelc.sweep({str(model)!r}, ranges={RANGES}, workers=1)"
    (folder / "script.py").write_text(f"import accelc, json\nprint(json.dumps({call}.as_json()))")
    run = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0 and "12/12" in run.stderr, run.stderr
    return folder / "sweep", json.loads(run.stdout)["points"]


def command(*models, ranges=RANGES):
    return (
        "sweep",
        *models,
        "--board",
        "ax7z020",
        *(f"--range={name}={text}" for name, text in ranges.items()),
    )


def without_paths(points):
    return [point | {"arch": None} for point in points]


def rows_of(path, delimiter=","):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_each_point_is_the_estimate_of_its_file(model, swept):
    folder, points = swept
    header, *rows = rows_of(folder / "points.csv")
    assert len(points) == 12
    for point, row in zip(points, rows, strict=True):
        alone = estimate(model, arch=point["arch"]).as_json()
        assert [point[key] for key in KEYS] == [alone[key] for key in KEYS]
        assert [point[key] for key in KEYS] == [json.loads(row[header.index(key)]) for key in KEYS]
        assert point["fits"] == (point["architecture"]["array_outputs"] < 32) == (point["problem"] is None)
        assert point["pareto"] <= (point["fits"] and point["architecture"]["clock_mhz"] == 150)
    assert points[0]["pareto"] and points[0]["latency_ms"] == min(
        p["latency_ms"] for p in points if p["fits"]
    )


def test_a_cluster_gives_the_same_points(model, swept, address):
    result = succeeds(*command(model), "--scheduler", address)
    assert result["resumed"] == 0 and without_paths(result["points"]) == without_paths(swept[1])


def test_a_killed_sweep_resumes(model, swept, address, tmp_path):
    journal = shutil.copytree(swept[0], tmp_path / "sweep") / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    for resumed in (8, 12):
        result = succeeds(*command(model), "--scheduler", address)
        assert result["resumed"] == resumed and without_paths(result["points"]) == without_paths(swept[1])
    assert f"--arch {result['best']}" in accelc(*command(model)).stdout


def test_no_result_is_reused_for_another_model_board_or_code(address, tmp_path, monkeypatch):
    def resumed(channels=8, board="ax7z020", **options):
        net = Net()
        model = net.save(tmp_path / "model.onnx", net.conv(net.input(1, 8, 8, 8), channels, 3))
        return sweep(model, board, ranges=ONE_POINT, scheduler=address, **options).resumed

    assert [resumed(), resumed(16), resumed(board="pynq-z2"), resumed(engines="gemm")] == [0, 0, 0, 0]
    assert resumed() == 1
    monkeypatch.setattr(sweep_module, "code_digest", lambda: "other")
    assert resumed() == 0


def test_several_models_and_one_that_outgrows_a_scratchpad(model, address, tmp_path):
    net = Net()
    deep = net.save(tmp_path / "=cmd();@sum().onnx", net.conv(net.input(1, 512, 7, 7), 8, 7))
    result = succeeds(*command(model, deep, ranges={"scratchpad_kib": "16,256"}), "--scheduler", address)
    roomy, cramped = result["points"]
    assert roomy["cycles"] == sum(estimate(path, arch=roomy["arch"]).cycles for path in (model, deep))
    assert (cramped["cycles"], cramped["fits"], cramped["pareto"]) == (None, False, False)
    assert "fits the scratchpad" in cramped["problem"] and cramped["cycles_by_model"][0] > 0
    assert "'=cmd();'@sum().onnx" in rows_of(result["csv"])[1]
    assert not [cell for row in rows_of(result["csv"], ";") for cell in row if cell.startswith(("=", "@"))]


def test_a_sweep_in_which_nothing_fits_fails(model, address):
    run = accelc(*command(model, ranges={"array_outputs": "56"}), "--scheduler", address)
    assert run.exit_code == 1 and "no point works" in run.stderr and "works is 24" in run.stderr


def test_a_worker_with_other_code_is_refused(model, address, monkeypatch):
    monkeypatch.setattr(cluster_module, "code_digest", lambda: "other")
    assert "another version of accelc" in fails(*command(model), "--scheduler", address)


def test_other_peoples_files_stay(model, tmp_path):
    (tmp_path / "points.csv").write_text("mine")
    before = contents(tmp_path)
    assert "not part of an accelc sweep" in fails(*command(model), "-o", tmp_path)
    assert "is a file" in fails(*command(model), "-o", tmp_path / "points.csv")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--range", "array_outputs"], "as in array_outputs=8..32"),
        (["--scheduler", "nonsense://127.0.0.1:1"], "cannot reach a Dask scheduler"),
        (["--confirm", "-1"], "--confirm"),
        (["none.onnx"], "none.onnx"),
    ],
)
def test_a_bad_sweep_option(options, cause, model):
    assert cause in fails(*command(model), *options)
