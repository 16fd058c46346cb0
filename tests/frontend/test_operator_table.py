import inspect
import re
from pathlib import Path

import pytest

from accelc.compiler.frontend.operator_table import sections
from accelc.compiler.frontend.operators import OPERATORS


@pytest.mark.parametrize("section", sections())
def test_the_page_holds_the_generated_text(section):
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8")
    assert sections()[section] in page, "paste in python -m accelc.compiler.frontend.operator_table"


@pytest.mark.parametrize("op_type", OPERATORS)
def test_a_converter_reads_every_attribute_that_it_takes(op_type):
    operator = OPERATORS[op_type]
    text = inspect.getsource(operator.convert)
    body = text.partition(") -> Value:")[2]
    for name in operator.parameters:
        assert re.search(rf"\b{name}\b", body), name
