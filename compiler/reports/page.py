"""A report's parts, and the HTML that holds them. Users' text is escaped, and figures are inert images."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from accelc.compiler.listings import printable

Cell = str | float
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "accelc",
    "text.parse_math": False,
    "axes.unicode_minus": False,
}


class Section(NamedTuple):
    title: str
    basis: str
    """Whether its figures are estimated, simulated or synthesized."""
    caption: str
    figure: Figure | None = None
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()


class Page(NamedTuple):
    title: str
    answer: str
    advice: Sequence[str]
    sections: Sequence[Section]


@contextmanager
def drawing() -> Iterator[None]:
    """Figures are made and rendered inside this, whatever the user's own matplotlib settings."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def _data_uri(figure: Figure, basis: str) -> str:
    # A figure that is copied out of the page still says what it is.
    figure.text(0.995, 0.01, basis, ha="right", va="bottom", color="grey", style="italic")
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _cell(value: Cell) -> str:
    if isinstance(value, str):
        return printable(value)
    return f"{value:,}" if isinstance(value, int) else f"{value:,.3f}".rstrip("0").rstrip(".")


def render(page: Page) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"data_uri": _data_uri, "cell": _cell}
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(page=page)
