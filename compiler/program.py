"""What the scheduler hands to a build."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LayerSchedule:
    """One row of the schedule table. Cycles and bytes are the cost model's estimates."""

    name: str
    engine: str
    group: int
    """Layers of one group run fused, in stripes, and pass their tensors on chip."""
    tiles: int
    tile_shape: tuple[int, int, int]
    """The largest tile: channels, rows, columns."""
    cycles: int
    """Cycles in which the layer occupies its engine. Layers on different engines overlap."""
    compute_bound: int
    """Cycles that the layer's arithmetic needs on its engine, with every multiplier in use."""
    ddr_bytes: int


@dataclass(frozen=True)
class Program:
    """A memory image holds `instructions`, then `weights` at `weights_offset`, and then the tensors."""

    instructions: bytes
    weights: bytes
    weights_offset: int
    memory_bytes: int
    tensor_offsets: dict[str, int]
    """Every tensor in DDR: the graph's inputs, its outputs, and whatever else the program stores."""
    layers: tuple[LayerSchedule, ...]
    instruction_layers: tuple[tuple[int, ...], ...]
    """For each Unit, for each of its instructions: the index in `layers` of the layer that it serves."""
    estimated_cycles: int
