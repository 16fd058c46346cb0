"""Walks over graphs that are too deep for recursion."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def postorder(roots: Iterable[Item], children: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """Everything that the roots reach, depth first, each after its children."""
    order: list[Item] = []
    seen: set[Item] = set()
    path: list[Item] = []
    pending = [iter(roots)]
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(children(item)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order
