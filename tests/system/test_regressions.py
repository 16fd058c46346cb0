"""The quick subset of `make regress`, and the tools around it."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from accelc.golden import graph as ops
from accelc.hw.architecture import ALLOWED
from accelc.regress import campaign
from accelc.regress.cases import CASES_OF_AN_ARCHITECTURE, QUICK, case_board, numbered_case
from accelc.regress.coverage import Coverage, read_points
from accelc.regress.mutations import MUTATIONS
from accelc.regress.plans import FEW_VALUES
from accelc.regress.sources import source_file


@pytest.mark.parametrize("number", QUICK)
def test_a_case_passes(number):
    assert numbered_case(number).run().values > 0


def test_the_quick_cases_have_every_operation():
    kinds = {type(op) for number in QUICK[:60] for op in numbered_case(number).graph.ops}
    every = {kind for kind in vars(ops).values() if isinstance(kind, type) and issubclass(kind, ops.Op)}
    assert kinds == every - {ops.Op, ops.Layer, ops.View, ops.Move}


def test_the_architectures_take_every_value():
    architectures = [case_board(number * CASES_OF_AN_ARCHITECTURE).architecture for number in range(11)]
    for name, allowed in ALLOWED.items():
        taken = {getattr(architecture, name) for architecture in architectures}
        assert taken >= (set(allowed) if len(allowed) <= FEW_VALUES else {allowed[0], allowed[-1]}), name


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_mutation_still_changes_one_line(name):
    source = source_file(MUTATIONS[name].path).read_text()
    mutant = MUTATIONS[name].applied_to(source)
    compile(mutant, name, "exec")
    assert sum(old != new for old, new in zip(source.splitlines(), mutant.splitlines(), strict=True)) == 1


def test_a_run_goes_on_after_a_kill_and_names_its_failures(tmp_path, monkeypatch):
    first = campaign.Campaign(tmp_path, range(2), covering=False)
    first.run()
    with first.journal.open("a") as journal:
        journal.write('{"case": 2, "sec')

    monkeypatch.setattr(campaign, "numbered_case", lambda number: [][number])
    second = campaign.Campaign(tmp_path, range(3), covering=False)
    second.run()
    assert [json.loads(line)["case"] for line in second.journal.read_text().splitlines()] == [0, 1, 2]
    assert "2 of 3 cases passed" in second.describe()
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert suite.find("testcase[@name='case_2']/failure").text.endswith("python -m accelc.regress replay 2")


def test_a_case_replays_alike_in_another_process():
    command = [sys.executable, "-m", "accelc.regress", "replay", "7"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.endswith(f"Passed: {numbered_case(7).run()}\n")


def test_coverage_counts_only_conditional_lines(tmp_path):
    verilog = """module \\core.unit (a);
      assign x = a ? b : c;
      always @* begin
        y = 0;
        if (a) begin
          y = 1;
        end
        if (rst) begin
          y = 0;
        end"""
    arms = [(2, "cond_then", "2", 9), (2, "cond_else", "2", 0), (3, "block", "3-4", 9), (5, "if", "5-6", 1)]
    arms += [(5, "else", "", 0), (8, "if", "8-9", 0)]
    (tmp_path / "counts.dat").write_text(
        "".join(
            f"C '\1f\2core.v\1l\2{line}\1n\2{column}\1o\2{kind}\1S\2{lines}' {count}\n"
            for column, (line, kind, lines, count) in enumerate(arms)
        )
    )
    points = list(read_points(tmp_path / "counts.dat"))
    coverage = Coverage(verilog, points, {point.name for point in points if point.taken})
    assert coverage.covered == {2: False, 6: True}
    assert "2 core.unit: assign x" in coverage.describe()
