import re
from pathlib import Path

import pytest
from node_cases import VARIADIC, cases, is_float, operator_of, outcome, table

from accelc.compiler.frontend.operator_table import GENERAL_LIMITS, limits_of
from accelc.compiler.frontend.operators import OPERATORS

# Volumes, training, empty tensors, second outputs, and what the operator table rules out.
BEYOND_THE_TABLE = re.compile(
    "(conv|convtranspose|pool)_3d|pow|large_number|l2normalization_axis_0|layer_normalization|where"
    "|attention.*(past|qk_matmul|nonpad|cache|window|nan_robustness|padded)|einsum_batch_diagonal"
    "|training|empty|zero_size|allowzero|out_of_bounds|mask|argmax"
    "|cast_|castlike|gridsample|cubic|antialias|1d_dilations_same|downsample_scales_linear_align_corners"
    "|gathernd"  # Its cases have an opset that onnxruntime does not load.
)


@pytest.mark.parametrize("op_type", sorted(set(OPERATORS) - {"Upsample"}))
def test_no_case_is_wrong_and_float_images_run_on_the_accelerator(tmp_path, op_type):
    chosen = [case for case in cases() if operator_of(case) == op_type]
    assert chosen
    listed = [limit.text for limit in (*GENERAL_LIMITS, *limits_of(OPERATORS[op_type]))]
    for case in chosen:
        for variables in (1, 9) if op_type in VARIADIC else (1,):
            place, error = outcome(case, tmp_path, variables)
            if is_float(case) and not BEYOND_THE_TABLE.search(case.name):
                assert place == "accelerator", (case.name, error)
            if "cannot run on the accelerator" in error:
                assert any(text in error for text in (*listed, "the attribute")), (case.name, error)


def test_the_docs_count_the_cases(tmp_path):
    import onnx

    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8")
    if f"onnx {onnx.__version__}" not in page:
        pytest.skip("the page counts the cases of another release of onnx")
    assert table(tmp_path) in page
