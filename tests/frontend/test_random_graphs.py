import pytest
from frontend_checks import assert_close, checked, random_feeds, run_golden
from onnx_models import ATTENTION_STEPS, STEPS, run_onnxruntime, save_random_model


@pytest.mark.parametrize("step", dict.fromkeys(STEPS + ATTENTION_STEPS), ids=lambda step: step.__name__)
def test_each_kind_of_step_equals_onnxruntime(tmp_path, step):
    for seed in range(6):
        checked(save_random_model(tmp_path / "model.onnx", seed, [step], length=2))


@pytest.mark.parametrize("seed", range(200))
def test_a_random_graph_equals_onnxruntime_and_survives_quantization(tmp_path, seed):
    steps = STEPS + ATTENTION_STEPS * 4 if seed >= 150 else STEPS
    path = save_random_model(tmp_path / "model.onnx", seed, steps)
    model = checked(path)
    samples = [random_feeds(model, index) for index in range(4)]
    assert_close(run_golden(model, samples[0], samples), run_onnxruntime(path, samples[0]), 0.01)
