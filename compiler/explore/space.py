"""The architectures that a sweep tries: the product of given ranges, or a default space for the chip."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import product

from accelc.boards.board import Board
from accelc.boards.sizing import ARRAYS, FULL_DEPTH, VECTORS, Values, if_valid, scratchpad_sizes
from accelc.errors import InputError
from accelc.hw.architecture import ALLOWED, NEEDS, SWITCH, Architecture

Ranges = Mapping[str, str | Iterable[int]]
"""For each parameter to vary: its values, or text such as "8,16", "8..32", "64..512:64" or "true,false"."""

MOST_POINTS = 20_000
DEFAULT_POINTS = 200
"""At least, where that many fit."""
ARRAY_SHARES = (1 / 3, 2 / 3, 1)
"""Of the widest array that fits."""
SCRATCHPAD_SHARES = {4: (1, 2 / 3, 1 / 3), 2: (1, 2 / 3), 1: (2 / 3,)}
"""Of the largest scratchpad that fits, for each number of AXI ports."""
FULLEST = asdict(Architecture(8, FULL_DEPTH, 8, 64))
"""Every switch on, and the most lanes and ports."""


def _parse_values(name: str, text: str) -> Iterator[int]:
    for part in re.sub(r"\s", "", text).lower().split(","):
        if part in ("true", "false"):
            yield part == "true"
        elif re.fullmatch(r"\d{1,9}", part):
            yield int(part)
        elif span := re.fullmatch(r"(\d{1,9})\.\.(\d{1,9})(?::([1-9]\d{0,8}))?", part):
            values = range(int(span[1]), int(span[2]) + 1, int(span[3] or 1))
            yield from values if span[3] else (value for value in ALLOWED[name] if value in values)
        else:
            example = "true,false" if ALLOWED[name] is SWITCH else "8,16 or 8..32 or 64..512:64"
            raise InputError(f"{part!r} is not a value or a range for {name}: write it as {example}")


def _checked_values(name: str, given: str | Iterable[int]) -> list[int]:
    if name not in ALLOWED:
        raise InputError(f"{name} is not a parameter; they are {', '.join(ALLOWED)}")
    values = set()
    for value in _parse_values(name, given) if isinstance(given, str) else given:
        Architecture(**_without_impossible_switches(FULLEST | {name: value}, kept=[name]))  # Or it raises.
        values.add(value)
    if not values:
        low, high = ALLOWED[name][0], ALLOWED[name][-1]
        raise InputError(f"the range {given!r} holds no value of {name}, which goes from {low} to {high}")
    return sorted(values)


def _without_impossible_switches(values: Values, kept: Iterable[str] = ()) -> Values:
    impossible = (switch for switch, (name, needed) in NEEDS.items() if values[name] != needed)
    return values | {switch: False for switch in impossible if switch not in kept}


def given_space(base: Architecture, ranges: Ranges) -> list[Architecture]:
    """Other parameters stay as in `base`, but for switches that a value rules out."""
    values = {name: _checked_values(name, given) for name, given in ranges.items()}
    if (count := math.prod(map(len, values.values()))) > MOST_POINTS:
        raise InputError(f"the ranges make {count:,} points, over {MOST_POINTS:,}: give fewer values")
    choices = [
        _without_impossible_switches(asdict(base) | dict(zip(values, choice, strict=True)), kept=values)
        for choice in product(*values.values())
    ]
    # If no combination is valid, the first one's error says why.
    return list(filter(None, map(if_valid, choices))) or [Architecture(**choices[0])]


def _shares_of(values: list[int], shares: Iterable[float]) -> list[int]:
    """The value nearest to each share of the largest."""
    targets = (share * values[-1] for share in shares) if values else ()
    return [min(values, key=lambda value: abs(value - target)) for target in targets]


def _usual_cores(board: Board) -> Iterator[Values]:
    """The default with each parameter a step up and down, then full and lean cores of several sizes."""
    default = asdict(board.architecture)
    yield default
    for name in ALLOWED:
        place = ALLOWED[name].index(default[name])
        for value in ALLOWED[name][max(place - 1, 0) : place + 2]:
            yield _without_impossible_switches(default | {name: value}, kept=[name])
    lean = VECTORS[-1] | {"scratchpad_banks": min(ALLOWED["scratchpad_banks"]), "axi_ports": 1}
    for form, shares in (
        (FULLEST, ARRAY_SHARES),
        (FULLEST | lean, ARRAY_SHARES),
        (FULLEST | {"paired_products": False}, (1,)),
        (FULLEST | lean | {"paired_products": False}, (0,)),
        (FULLEST | lean | ARRAYS[-1], (0, 1)),
    ):
        cores = {size: form | {"array_outputs": size} for size in ALLOWED["array_outputs"]}
        sizes = [size for size, core in cores.items() if scratchpad_sizes(core, board.chip)]
        yield from (cores[size] for size in _shares_of(sizes, shares))


def _all_cores() -> Iterator[Values]:
    depths = sorted(ALLOWED["accumulator_depth"], key=lambda depth: abs(depth - FULL_DEPTH))
    for depth, banks, array, vector, size in product(
        depths, ALLOWED["scratchpad_banks"], ARRAYS, VECTORS, reversed(ALLOWED["array_outputs"])
    ):
        sized = {"accumulator_depth": depth, "scratchpad_banks": banks, "array_outputs": size}
        yield FULLEST | array | vector | sized


def _variants(core: Values, board: Board) -> Iterator[Architecture]:
    """Those that fit, with and without dense Winograd, and with several memories."""
    for winograd, (ports, shares) in product(SWITCH, SCRATCHPAD_SHARES.items()):
        variant: Values = core | {
            "dense_winograd": winograd,
            "axi_ports": ports,
            "clock_mhz": board.clock_mhz,
        }
        for kib in _shares_of(scratchpad_sizes(variant, board.chip), shares):
            variant["scratchpad_kib"] = kib
            yield Architecture(**variant)


def default_space(board: Board) -> list[Architecture]:
    """The board's own architecture, and others that fit. All have its clock, since a faster one wins."""
    points = dict.fromkeys([board.architecture])
    for core in _usual_cores(board):
        points |= dict.fromkeys(_variants(core, board))
    for core in _all_cores():
        if len(points) >= DEFAULT_POINTS:
            break
        points |= dict.fromkeys(_variants(core, board))
    return list(points)
