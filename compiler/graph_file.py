"""A graph as an .npz: its arrays, and JSON for the rest. Nothing is pickled."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accelc.compiler.files import write_npz
from accelc.golden import graph as graph_module
from accelc.golden.graph import Array, Graph

RECORDS = {
    name: kind
    for name, kind in vars(graph_module).items()
    if isinstance(kind, type) and kind.__module__ == graph_module.__name__
}
STRUCTURE = "structure"


def save_graph(graph: Graph, path: Path) -> None:
    # One array of each type: a network has a thousand small ones, and a member of an archive is slow to open.
    pools: dict[str, list[Array]] = {}
    sizes: dict[str, int] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            pool, start = value.dtype.name, sizes.get(value.dtype.name, 0)
            pools.setdefault(pool, []).append(value.ravel())
            sizes[pool] = start + value.size
            return {"array": [pool, start, sizes[pool], value.shape]}
        if type(value).__name__ in RECORDS:
            names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
            return {type(value).__name__: {name: encode(getattr(value, name)) for name in names}}
        if isinstance(value, dict):
            return {"dict": {name: encode(item) for name, item in value.items()}}
        if isinstance(value, tuple | list):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    structure = np.frombuffer(json.dumps(encode(graph)).encode(), np.uint8)
    write_npz(path, {STRUCTURE: structure} | {name: np.concatenate(pool) for name, pool in pools.items()})


def load_graph(path: Path) -> Graph:
    with np.load(path, allow_pickle=False) as archive:
        pools = dict(archive)

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        [(kind, content)] = value.items()
        if kind == "array":
            pool, start, stop, shape = content
            return pools[pool][start:stop].reshape(shape)
        items = {name: decode(item) for name, item in content.items()}
        return items if kind == "dict" else RECORDS[kind](**items)

    graph: Graph = decode(json.loads(pools[STRUCTURE].tobytes()))
    return graph
