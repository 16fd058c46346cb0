"""The plot of a run's loss and mAP."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from accelc.compiler.files import replacing

PANELS = {"training loss": {"loss": "loss"}, "validation": {"map50": "mAP50", "map50_95": "mAP50-95"}}


def plot_curves(path: Path, history: Sequence[Mapping[str, Any]]) -> None:
    figure = Figure((10, 4), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for key, label in curves.items():
            entries = [entry for entry in history if key in entry]
            axes.plot(
                [entry["epoch"] for entry in entries], [entry[key] for entry in entries], ".-", label=label
            )
        axes.set(title=title, xlabel="epoch")
        axes.grid(alpha=0.3)
        axes.legend()
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
