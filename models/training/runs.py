"""A run's folder: it holds the state after each epoch, and the same command goes on from there."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from accelc.errors import InputError
from accelc.models.metrics import describe_classes
from accelc.models.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from accelc.models.training.curves import SCORES, plot_curves
from accelc.models.training.data import TrainingData
from accelc.models.training.detector import Detector
from accelc.models.training.recipe import Recipe
from accelc.models.training.trainer import Trainer

MODEL, STATE, CURVES, LOCK = "model.safetensors", "resume.safetensors", "curves.png", ".lock"

Start = Callable[[], tuple[Detector, dict[str, Any]]]
"""Gives the detector that a new run starts with, and facts about it for the report."""


@dataclass(frozen=True)
class Trained:
    checkpoint: Path
    parameters: int
    scores: dict[str, Any]
    """Of the last epoch, on the validation split."""
    history: list[dict[str, Any]]
    facts: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        fields = {"checkpoint": str(self.checkpoint), "parameters": self.parameters, "history": self.history}
        return fields | self.scores | self.facts

    def _score_line(self) -> str:
        if "top1" in self.scores:
            return f"On the validation split: {describe_classes(self.scores)}"
        classes = ", ".join(f"{name} {value:.3f}" for name, value in self.scores["ap50"].items())
        return f"mAP50 {self.scores['map50']:.4f} on the validation split ({classes})"

    def describe(self) -> str:
        lines = [
            *(f"{name.replace('_', ' ')}: {value:g}" for name, value in self.facts.items()),
            self._score_line(),
            f"Wrote {self.checkpoint}, with {self.parameters:,} parameters",
            f"Next:\n  accelc export {shlex.quote(str(self.checkpoint))} -o model.onnx",
        ]
        return "\n".join(lines)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give a folder for the run")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / LOCK, timeout=0):
            yield
    except Timeout as error:
        raise InputError(f"another run is using {folder}: wait for it, or give another -o") from error


def _earlier(path: Path, settings: Mapping[str, Any]) -> Checkpoint | None:
    if not path.exists():
        return None
    checkpoint = load_checkpoint(path)
    before = checkpoint.notes.get("settings", {})
    if changed := [name.replace("_", "-") for name in settings if before.get(name) != settings[name]]:
        raise InputError(
            f"{path.parent} holds a run that differs in {', '.join(changed)}: repeat its command to resume "
            "it, or give another -o"
        )
    return checkpoint


def _line(entry: Mapping[str, Any], epochs: int) -> str:
    scored = "".join(f", {SCORES[key]} {entry[key]:.3f}" for key in ("map50", "top1") if key in entry)
    return "epoch {epoch}/{0} at {size} pixels: loss {loss:.3f}{1}, {seconds:.0f} s".format(
        epochs, scored, **entry
    )


def _train(
    folder: Path, data: TrainingData, recipe: Recipe, settings: dict[str, Any], start: Start
) -> Checkpoint:
    if state := _earlier(folder / STATE, settings):
        trainer, facts = Trainer(state.detector, data, recipe), state.notes["facts"]
        trainer.restore(state)
        print(f"resuming after epoch {len(trainer.history)}", file=sys.stderr)
    else:
        torch.manual_seed(recipe.seed)
        detector, facts = start()
        trainer = Trainer(detector, data, recipe)
    notes = {"settings": settings, "facts": facts, "history": trainer.history}
    while len(trainer.history) < recipe.epochs:
        entry = trainer.run_epoch()
        save_checkpoint(folder / STATE, Checkpoint(trainer.averaged, notes, trainer.state()))
        plot_curves(folder / CURVES, trainer.history)
        print(_line(entry, recipe.epochs), file=sys.stderr, flush=True)
    last = trainer.history[-1] if trainer.history else trainer.scores()
    scores = {name: last[name] for name in (*SCORES, "ap50", "commonest") if name in last}
    return Checkpoint(trainer.averaged, notes | {"scores": scores, "data": str(data.file.resolve())}, {})


def run_in(
    folder: Path, data: TrainingData, recipe: Recipe, options: Mapping[str, Any], start: Start
) -> Trained:
    """`options` are whatever else decides the result. A folder with other options is left as it is."""
    settings = json.loads(json.dumps({**options, **asdict(recipe), "data": data.train.fingerprint()}))
    with _alone_in(folder), torch.random.fork_rng(devices=[]):
        final = _earlier(folder / MODEL, settings)
        if final is None:
            final = _train(folder, data, recipe, settings, start)
            save_checkpoint(folder / MODEL, final)
            (folder / STATE).unlink(missing_ok=True)
    notes = final.notes
    return Trained(
        folder / MODEL, final.detector.parameters, notes["scores"], notes["history"], notes["facts"]
    )
