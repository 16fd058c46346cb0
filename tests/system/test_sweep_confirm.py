import pytest
from onnx_models import Net

import accelc


def test_a_confirmed_point_agrees_with_its_estimate(tmp_path):
    """On the default core, whose simulator and synthesis other tests need too."""
    net = Net()
    model = net.save(tmp_path / "model.onnx", net.conv(net.conv(net.input(1, 32, 40, 40), 48, 3), 48))
    result = accelc.sweep(model, output=tmp_path / "sweep", ranges={"array_outputs": "24,32"}, confirm=2)
    fitting, oversize = result.as_json()["points"]
    assert fitting["confirmed"] and fitting["mismatches"] == 0 and not result.failures
    assert "confirmed" not in oversize
    assert fitting["cycles"] == pytest.approx(fitting["simulated_cycles"], rel=0.1)
    remedy = "the RTL has changed: run python -m accelc.sim.resource_fit"
    for column, tolerance in {"dsp": 0, "bram36": 0, "lut": 0.1, "lut_memory": 0.1, "ff": 0.1}.items():
        assert fitting[column] == pytest.approx(fitting[f"synthesized_{column}"], rel=tolerance), remedy
    assert "simulated_cycles" in result.csv.read_text(encoding="utf-8") and "Confirmed" in result.describe()
