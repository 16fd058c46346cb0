from onnx_models import Net

import accelc


def test_the_default_core_fits_its_board(tmp_path):
    net = Net()
    model = net.save(tmp_path / "model.onnx", net.conv(net.input(1, 8, 4, 4), 8))
    report = accelc.synth(accelc.compile(model, output=tmp_path / "build").build.folder)
    assert report.fits, report.failures
    assert report.used.dsp > 200, "the array was not mapped to DSPs, or was optimized away"
