"""Which architectures fit a chip: the largest, and the nearest to one that does not."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache, lru_cache
from itertools import combinations, product
from typing import Any

from accelc.boards.resource_model import estimate_resources
from accelc.boards.resources import Chip
from accelc.errors import InputError
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import ALLOWED, WORD_BYTES, Architecture

Values = dict[str, Any]
"""Some or all of an architecture's parameters."""

FULL_DEPTH = 512
"""A block RAM is this deep at its widest, so a shallower memory saves none."""
ENOUGH_KIB_PER_OUTPUT = 8
"""With less scratchpad than this, a wider array mostly waits for DDR."""

ARRAYS: tuple[Values, ...] = (
    {},
    {"dense_winograd": False},
    {"paired_products": False},
    {"dense_winograd": False, "paired_products": False, "array_inputs": BLOCK},
)
VECTORS: tuple[Values, ...] = (
    {},
    {"depthwise_winograd": False},
    {"depthwise_winograd": False, "depthwise_lanes": BLOCK},
    {"depthwise_winograd": False, "depthwise_lanes": BLOCK, "vector_lanes": BLOCK // 2},
)
"""The forms of the two engines, from the fullest to the leanest."""


def if_valid(values: Values) -> Architecture | None:
    try:
        return Architecture(**values)
    except InputError:
        return None


@lru_cache(maxsize=1 << 14)
def fits(architecture: Architecture, chip: Chip) -> bool:
    """By the resource model."""
    return not estimate_resources(architecture).excesses(chip.budget(architecture.clock_mhz))


def _works(values: Values, chip: Chip) -> bool:
    architecture = if_valid(values)
    return architecture is not None and fits(architecture, chip)


def scratchpad_sizes(core: Values, chip: Chip) -> list[int]:
    """Those that fit beside the rest of `core` and leave no block RAM part empty, from the smallest."""
    step = core["scratchpad_banks"] * FULL_DEPTH * WORD_BYTES // 1024
    sizes = (kib for kib in ALLOWED["scratchpad_kib"] if kib % step == 0)
    return [kib for kib in sizes if _works(core | {"scratchpad_kib": kib}, chip)]


def _cores(chip: Chip) -> Iterator[Architecture]:
    """Each with the smallest scratchpad."""
    choices = (ARRAYS, VECTORS, ALLOWED["scratchpad_banks"][::-1], ALLOWED["axi_ports"][::-1])
    for outputs, (array, vector, banks, ports) in product(ALLOWED["array_outputs"], product(*choices)):
        core: Values = {"array_outputs": outputs, "scratchpad_banks": banks, "axi_ports": ports}
        core |= {"accumulator_depth": FULL_DEPTH, "scratchpad_kib": ALLOWED["scratchpad_kib"][0]}
        yield Architecture(**core, **array, **vector)


@cache
def largest_architecture(chip: Chip) -> Architecture | None:
    """The widest array that leaves enough scratchpad, with the fullest engines and the most scratchpad."""
    cores = sorted(_cores(chip), key=lambda core: -core.array_inputs * core.array_outputs)
    cramped = None
    for core in (core for core in cores if fits(core, chip)):
        if sizes := scratchpad_sizes(asdict(core), chip):
            architecture = replace(core, scratchpad_kib=sizes[-1])
            if sizes[-1] >= ENOUGH_KIB_PER_OUTPUT * architecture.array_outputs:
                return architecture
            if cramped is None or sizes[-1] > cramped.scratchpad_kib:
                cramped = architecture
    return cramped


def nearest_fit(architecture: Architecture, chip: Chip) -> Values | None:
    """New values for as few parameters as possible, each as near to the old as fits. None if nothing fits."""
    largest = largest_architecture(chip)
    if largest is None:
        return None
    given, safe = asdict(architecture), asdict(largest)

    def nearest(changes: Values) -> Values:
        for name in changes:
            options = sorted(ALLOWED[name], key=lambda option: abs(option - given[name]))
            changes[name] = next(value for value in options if _works(given | changes | {name: value}, chip))
        return {name: value for name, value in changes.items() if value != given[name]}

    def distance(changes: Values) -> float:
        return sum(abs(value - given[name]) / max(value, given[name]) for name, value in changes.items())

    differing = [name for name in given if given[name] != safe[name]]
    for count in range(len(differing) + 1):
        trials = ({name: safe[name] for name in names} for names in combinations(differing, count))
        if found := [nearest(changes) for changes in trials if _works(given | changes, chip)]:
            return min(found, key=distance)
    raise AssertionError("with every parameter changed, it is the largest architecture, which fits")


def toml_value(value: int) -> str:
    return str(value).lower()


def misfit(architecture: Architecture, chip: Chip) -> str | None:
    """Why the architecture does not fit, and what would. None if it fits."""
    excesses = estimate_resources(architecture).excesses(chip.budget(architecture.clock_mhz))
    if not excesses:
        return None
    changes = nearest_fit(architecture, chip)
    if changes is None:
        advice = "no architecture fits this chip: use a larger part"
    else:
        old = " and ".join(f"{name} cannot be {toml_value(getattr(architecture, name))}" for name in changes)
        verb = "values that work are" if len(changes) > 1 else "value that works is"
        advice = f"{old}: the nearest {verb} {' and '.join(map(toml_value, changes.values()))}"
    return f"{advice} (estimated: {'; '.join(excesses)})"
