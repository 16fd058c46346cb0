"""What is generated from the hardware's one definition."""

import re
from pathlib import Path

import pytest
from simulated_board import STRICT, execute, tool

from accelc.boards.driver.core import REGISTER_BASE, REGISTER_BYTES
from accelc.boards.generate.reference_pages import COMMAND, reference_pages
from accelc.boards.image_format import RECORDS
from accelc.compiler.deployment.image import RULES
from accelc.deploying import runtime_files
from accelc.hw.isa.queues import LAYOUTS
from accelc.hw.registers import STATUS, Fault, Register, Unit

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", ["registers.md", "instructions.md"])
def test_the_reference_page_is_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == reference_pages()[name], f"run {COMMAND}"


def test_the_pages_have_every_register_and_field():
    pages = reference_pages()
    assert all(
        f"| 0x{register.value:02X} | `{register.name}` |" in pages["registers.md"] for register in Register
    )
    fields = {name for layout in LAYOUTS.values() for name, _ in layout}
    assert fields <= set(re.findall(r"\| `(\w+)[`.]", pages["instructions.md"]))


def test_c_reads_the_headers_as_python_means_them(tmp_path):
    status = STATUS.const({"fault": Fault.TIMEOUT, "faulty_unit": Unit.STORE}).as_bits()
    facts = {
        **{f"sizeof(accelc_{name})": record.itemsize for name, record in RECORDS.items()},
        **{
            f"offsetof(accelc_{name}, {field})": offset
            for name, record in RECORDS.items()
            for field, (_, offset) in record.fields.items()
        },
        **{f"ACCELC_REGISTER_{register.name}": register.value for register in Register},
        f"({status} & ACCELC_STATUS_FAULT) >> ACCELC_STATUS_FAULT_SHIFT": Fault.TIMEOUT.value,
        f"({status} & ACCELC_STATUS_FAULTY_UNIT) >> ACCELC_STATUS_FAULTY_UNIT_SHIFT": Unit.STORE.value,
    }
    for name, content in runtime_files().items():
        (tmp_path / name).write_bytes(content)
    checks = (
        f"typedef char check{place}[({c}) == {value} ? 1 : -1];\n"
        for place, (c, value) in enumerate(facts.items())
    )
    (tmp_path / "checks.c").write_text('#include "accelc.h"\n' + "".join(checks))
    result = execute([tool("cc"), *STRICT, "-fsyntax-only", "checks.c"], folder=tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_device_tree_has_the_designs_address():
    assert f"reg = <{REGISTER_BASE:#x} {REGISTER_BYTES:#x}>" in runtime_files()["accelc.dtsi"].decode()


def test_the_guide_lists_the_boards_operators():
    table = (
        (DOCS / "board.md")
        .read_text(encoding="utf-8")
        .partition("| Kind | Operators |")[2]
        .partition("\n\n")[0]
    )
    cells = " ".join(line.split("|")[2] for line in table.strip().splitlines())
    assert set(re.findall(r"\b[A-Z]\w+", cells)) == set(RULES)
