"""`run --backend board`: a build on the PYNQ driver. It reads only what a user copies to the board."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from accelc.boards.driver.core import PathLike
from accelc.boards.driver.model import BoardModel
from accelc.boards.image_format import CHOICES, PLAIN_OPTIONS, BoardImage
from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.inputs.samples import Sample
from accelc.compiler.interface import Interface
from accelc.compiler.json_values import as_tuples
from accelc.golden.graph import Array, QuantizedGraph


def missing_steps(options: ImageOptions) -> str | None:
    """Names the preprocessing that neither the C runtime nor accelc.pyz has."""
    missing = [
        f"--{name.replace('_', '-')}"
        for name, value in options.given.items()
        if name not in (*PLAIN_OPTIONS, "decoder") and value not in CHOICES.get(name, ())
    ]
    if not missing:
        return None
    return (
        f"the board side cannot apply {', '.join(missing)} to pictures: give it inputs that are preprocessed"
    )


class BoardBuild:
    def __init__(self, folder: Path, bitstream: PathLike | None) -> None:
        self.image, self._bitstream = BoardImage(folder), bitstream
        description: Mapping[str, Any] = as_tuples(self.image.description)
        self.options = ImageOptions(**description["image_options"])
        self.interface = Interface(tuple(InputPort(**port) for port in description["ports"]), (), ())
        self.cycles = 0
        """Of the slowest frame so far, as the core counted them."""

    @cached_property
    def _model(self) -> BoardModel:
        """Loaded at the first frame, so that a bad input is refused before the board is touched."""
        return BoardModel(self.image, self._bitstream)

    def run(self, sample: Sample) -> tuple[dict[str, Array], int]:
        tensors = zip(self.interface.inputs, self._model.programs[0].inputs, strict=False)
        formats = {port.tensor: tensor.fraction_bits for port, tensor in tensors}
        self.interface.check_range(QuantizedGraph({}, (), (), {}, formats, {}), sample)
        outputs, counts = self._model.run(sample.inputs)
        self.cycles = max(self.cycles, counts.cycles)
        return outputs, counts.saturations

    def close(self) -> None:
        if "_model" in vars(self):
            self._model.close()
