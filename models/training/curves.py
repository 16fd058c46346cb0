"""The plot of a run's loss and score."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from accelc.compiler.files import replacing

SCORES = {"map50": "mAP50", "map50_95": "mAP50-95", "top1": "top-1"}
PANELS = {"training loss": {"loss": "loss"}, "validation": SCORES}


def plot_curves(path: Path, history: Sequence[Mapping[str, Any]]) -> None:
    figure = Figure((10, 4), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for key, label in curves.items():
            if points := [(entry["epoch"], entry[key]) for entry in history if key in entry]:
                axes.plot(*zip(*points, strict=True), ".-", label=label)
                axes.legend()
        axes.set(title=title, xlabel="epoch")
        axes.grid(alpha=0.3)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
