"""Runs of channels that a network's operations tie together and cut apart."""

from collections.abc import Iterable

Groups = tuple[str, ...]
"""The groups of a tensor, in the order of its channels."""


class ChannelGroups:
    def __init__(self) -> None:
        self.widths: dict[str, int] = {}
        self.successors: dict[str, Groups] = {}

    def new(self, name: str, width: int) -> Groups:
        self.widths[name] = width
        return (name,)

    def current(self, groups: Iterable[str]) -> Groups:
        """What those groups have become."""
        parts = (
            self.current(self.successors[name]) if name in self.successors else (name,) for name in groups
        )
        return sum(parts, ())

    def cut(self, groups: Groups, at: int) -> tuple[Groups, Groups]:
        """The groups before that channel, and those from it on. It divides the group that it falls in."""
        before, after = [], list(self.current(groups))
        while at > 0:
            name, width = after[0], self.widths[after[0]]
            if at < width:
                self.successors[name] = self.new(f"{name}/0", at) + self.new(f"{name}/1", width - at)
                after = list(self.current(after))
            at -= self.widths[after[0]]
            before.append(after.pop(0))
        return self.current(before), tuple(after)

    def join(self, first: Groups, second: Groups) -> None:
        """Ties each channel of one tensor to the same channel of the other."""
        while first:
            width = min(self.widths[self.current(groups)[0]] for groups in (first, second))
            (one, first), (other, second) = self.cut(first, width), self.cut(second, width)
            if one != other:
                self.successors[other[0]] = one
