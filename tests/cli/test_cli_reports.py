import base64
import csv
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from command_line import compiling, fails, succeeds
from onnx_models import Net

NAMES = ["<script>document.title='run'</script>", "=cmd()", "$x_{$", "层 \x1b[31m"]
MODEL = "=<img src=x onerror=alert(1)> $a$ 模型.onnx"
BASES = ("estimated", "simulated", "synthesized")
BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --dump-dom"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.figures, self.sources = set(), [], {}, []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.sources += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.figures[attributes["alt"].partition(",")[0]] = " ".join(svg.itertext())

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, net = tmp_path_factory.mktemp("reports"), Net()
    x = net.input(1, 3, 12, 16)
    for name in NAMES:
        x = net.conv(x, 16, 3)
        net.nodes[-1].name = name
        x = net.op("Relu", x)
    model, board = net.save(folder / MODEL, x), ("--board", "ax7z020")
    ranges = "--range", "array_outputs=8,24", "--workers", 1
    return {
        "compile": (succeeds(*compiling(model, folder / "build")), folder / "build" / "report.html"),
        "estimate": (succeeds("estimate", model, *board, "-o", folder / "e.html"), folder / "e.html"),
        "sweep": (
            succeeds("sweep", model, *board, "-o", folder / "s", *ranges),
            folder / "s" / "report.html",
        ),
    }


@pytest.mark.parametrize(
    ("command", "own_figures"),
    [("compile", {"SQNR by layer"}), ("estimate", set()), ("sweep", {"Pareto front"})],
)
def test_a_report_is_whole_labelled_and_inert(results, command, own_figures):
    page = Page(results[command][1].read_text(encoding="utf-8"))
    shared = {"Time by cause", "Time by layer", "Roofline", "The units' timeline", "Buffer use"}
    assert set(page.figures) == shared | {"Resources against the chip"} | own_figures
    assert all(any(basis in text for basis in BASES) for text in page.figures.values())
    assert all(source.startswith("data:") for source in page.sources)
    assert "script" not in page.tags and "\x1b" not in page.text
    assert MODEL in page.text and "left to Vivado" in page.text
    assert page.text.index("ms") < page.text.index("What would improve it most")


def test_a_report_opens_with_the_commands_own_answer(results):
    for command, key in ("compile", "estimated_latency_ms"), ("estimate", "latency_ms"):
        figures, path = results[command]
        assert f"{figures[key]:.3g} ms a frame, and it fits" in path.read_text(encoding="utf-8")
    assert "array_outputs = 24 still fits" not in results["estimate"][1].read_text(encoding="utf-8")


def test_advice_names_a_parameter_that_can_grow(results, tmp_path):
    (arch := tmp_path / "small.toml").write_text(
        "format_version = 1\narray_outputs = 8\naccumulator_depth = 512\n"
        "scratchpad_banks = 8\nscratchpad_kib = 64"
    )
    model = results["estimate"][1].parent / MODEL
    succeeds("estimate", model, "--board", "ax7z020", "--arch", arch, "-o", "small.html")
    assert "array_outputs = 24 still fits" in Path("small.html").read_text(encoding="utf-8")
    assert "cannot write" in fails("estimate", model, "--board", "ax7z020", "-o", tmp_path)


def test_a_formula_stays_text_in_the_sweeps_table(results):
    with open(results["sweep"][0]["csv"], encoding="utf-8-sig", newline="") as file:
        assert {row["model_1"] for row in csv.DictReader(file)} == {f"'{MODEL}"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
@pytest.mark.parametrize("command", ["compile", "estimate", "sweep"])
def test_a_browser_shows_names_as_text(results, command, tmp_path):
    flags = [*BROWSER_FLAGS.split(), f"--user-data-dir={tmp_path}", *["--no-sandbox"] * (os.geteuid() == 0)]
    shown = subprocess.run(
        ["chromium", *flags, results[command][1].as_uri()], capture_output=True, check=True, timeout=120
    )
    page = Page(shown.stdout.decode())
    assert "script" not in page.tags and page.text.count(MODEL) >= 2
    assert all(source.startswith("data:") for source in page.sources)
