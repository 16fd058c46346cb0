"""How a run trains. Reading this needs no torch."""

import math
from dataclasses import dataclass

from accelc.errors import InputError

SIZE_STEP = 32
LARGEST_SIZE = 2048


def check_size(option: str, size: int) -> None:
    if size % SIZE_STEP or not 2 * SIZE_STEP <= size <= LARGEST_SIZE:
        raise InputError(
            f"{option} is {size}: give a multiple of {SIZE_STEP} from {2 * SIZE_STEP} to {LARGEST_SIZE}"
        )


@dataclass(frozen=True)
class Recipe:
    epochs: int = 60
    batch: int = 16
    learning_rate: float = 1.5e-3
    sparsity: float = 1e-4
    """The weight of the L1 penalty on BatchNorm scales."""
    start_size: int | None = None
    """The side of the first epoch's images, which grows to the model's own."""
    freeze: int = 0
    """How many of the backbone's first stages keep their weights."""
    mosaic: float = 0.3
    """The share of samples that join four images."""
    validate_every: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        least = {"epochs": 0, "batch": 2, "sparsity": 0, "freeze": 0, "validate_every": 1, "seed": 0}
        for name, limit in least.items():
            if not limit <= getattr(self, name) < 2**32:
                option = name.replace("_", "-")
                raise InputError(f"--{option} is {getattr(self, name)}: give a number from {limit} to 2^32")
        if not 0 < self.learning_rate <= 1:
            raise InputError(f"--learning-rate is {self.learning_rate}: give a number above 0 and up to 1")
        if not 0 <= self.mosaic <= 1:
            raise InputError(f"--mosaic is {self.mosaic}: give a share from 0 to 1")
        if self.start_size is not None:
            check_size("--start-size", self.start_size)

    def size_in(self, epoch: int, final: int) -> int:
        """Grows slowly at first, since small images are cheap. The last fifth of a run has the final size."""
        start = self.start_size or final
        ramp = self.epochs - math.ceil(self.epochs / 5)
        grown = (epoch / ramp) ** 2 if epoch < ramp else 1
        return round((start + (final - start) * grown) / SIZE_STEP) * SIZE_STEP

    def mosaic_in(self, epoch: int) -> float:
        """A run ends on whole images, like those that the model will see."""
        return self.mosaic if epoch < 0.8 * self.epochs else 0


FINE_TUNING = Recipe(epochs=15, learning_rate=1e-3)
