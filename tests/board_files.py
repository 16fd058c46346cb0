"""Board and architecture files for tests."""

from dataclasses import asdict

from accelc.boards.board import load_board

ZYNQ_7045 = """\
format_version = 1
part = "xc7z045ffg900-2"

[chip]
dsp = 900
bram36 = 545
lut = 218600
ff = 437200

[ddr]
mib = 1024
bits = 32
mhz = 533
"""


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def architecture_file(path, **changes):
    """The default architecture, with some parameters changed."""
    values = {"format_version": 1} | asdict(load_board("ax7z020").architecture) | changes
    return saved(path, "".join(f"{name} = {str(value).lower()}\n" for name, value in values.items()))
