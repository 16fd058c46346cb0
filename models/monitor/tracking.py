"""Joins one camera's detections into defects.

A defect stands still on the belt, so detections are compared there and not in the picture. That needs no
motion model, and holds across any number of missed detections.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from accelc.models.monitor.feeds import Frame
from accelc.models.monitor.geometry import Patch, Span

JITTER = 0.02
"""Of a box's edges, as a share of the picture."""
SLIP = 0.15
"""How wrong the belt's travel between two sightings may be, as a share of it."""
SAME_PLACE = 0.5
"""The overlap from which boxes of two classes are one defect."""
LONG_DEFECT_MISSES = 5
"""Frames without a detection that do not end a defect which is longer than the picture."""
LAP_DRIFT = 0.01
"""How far a defect may seem to move from lap to lap, as a share of the belt's length."""


@dataclass(frozen=True, eq=False)
class Sighting:
    patch: Patch
    visible: Patch
    """All that the frame shows."""
    frame: Frame
    record: dict[str, Any]
    """The detection, as the decoder gives it."""

    @property
    def category(self) -> int:
        return int(self.record["class"])

    @property
    def is_entering(self) -> bool:
        return self.visible.along.end - self.patch.along.end < JITTER * self.visible.along.length

    @property
    def is_leaving(self) -> bool:
        return self.patch.along.start - self.visible.along.start < JITTER * self.visible.along.length

    @property
    def fills_view(self) -> bool:
        return self.is_entering and self.is_leaving

    def touches(self, other: "Sighting", slack: float = 0) -> bool:
        along, across = (JITTER * span.length for span in self.visible)
        return self.patch.is_near(other.patch, along + slack, across)

    def coincides(self, other: "Sighting") -> bool:
        """In the part of the belt that both frames show."""
        return self.patch.within(other.visible).overlap(other.patch.within(self.visible)) >= SAME_PLACE

    def joined(self, other: "Sighting") -> "Sighting":
        """With another of the same frame."""
        own, theirs = self.record["box"], other.record["box"]
        box = [*map(min, own[:2], theirs[:2]), *map(max, own[2:], theirs[2:])]
        best = max(self.record, other.record, key=lambda record: record["score"])
        return replace(self, patch=self.patch.joined(other.patch), record=best | {"box": box})


@dataclass(eq=False)
class Track:
    last: Sighting
    best: Sighting
    """The one that shows the most of it."""
    extent: Patch
    votes: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    """The sum of scores, by class."""
    frames: int = 0
    misses: int = 0
    reported: bool = False

    @property
    def category(self) -> int:
        return max(self.votes, key=self.votes.__getitem__)

    def distance(self, sighting: Sighting) -> float:
        """Infinite for a sighting that cannot be of this defect."""
        last = self.last
        if sighting.category != self.category:
            fits = sighting.coincides(last)
        elif last.fills_view and sighting.is_leaving:
            fits = sighting.touches(last, math.inf)
        else:
            fits = sighting.touches(last, SLIP * (sighting.visible.along.end - last.visible.along.end))
        pairs = zip(last.patch.within(sighting.visible), sighting.patch.within(last.visible), strict=True)
        return math.hypot(*(one.middle - other.middle for one, other in pairs)) if fits else math.inf

    def add(self, parts: Sequence[Sighting]) -> None:
        """Its sightings in one frame."""
        self.last = parts[0]
        for part in parts:
            self.votes[part.category] += part.record["score"]
            self.last = self.last.joined(part)
        self.best = max(self.best, self.last, key=lambda one: (not one.is_entering, one.patch.area))
        self.extent = self.extent.joined(self.last.patch)
        self.frames, self.misses = self.frames + 1, 0

    def has_passed(self, visible: Patch) -> bool:
        if self.last.fills_view and self.misses <= LONG_DEFECT_MISSES:
            return False
        return (
            self.misses > 0 and visible.along.start - self.last.patch.along.end > SLIP * visible.along.length
        )


def _whole_defects(sightings: Sequence[Sighting]) -> list[list[Sighting]]:
    """One frame's boxes in groups: pieces of one class that touch, and rival classes for one place."""
    groups: list[list[Sighting]] = []
    for new in sightings:
        linked = [
            group
            for group in groups
            if any(new.touches(old) if old.category == new.category else new.coincides(old) for old in group)
        ]
        groups = [group for group in groups if group not in linked]
        groups.append([*(old for group in linked for old in group), new])
    return groups


class Tracker:
    def __init__(self, min_frames: int) -> None:
        self.min_frames = min_frames
        self.confirmed = 0
        self.unconfirmed = 0
        """Tracks that ended with too few sightings."""
        self.unseen = 0.0
        """Metres of belt that passed between the frames."""
        self._tracks: list[Track] = []
        self._shown: deque[Span] = deque()

    def _assign(self, sightings: Sequence[Sighting]) -> None:
        """The nearest pairs come first. A track takes a second group only if it covered that one too."""
        groups = _whole_defects(sightings)
        pairs = sorted(
            (min(map(track.distance, group)), place, index)
            for place, track in enumerate(self._tracks)
            for index, group in enumerate(groups)
        )
        free, taken = dict(enumerate(groups)), defaultdict[Track, list[Sighting]](list)
        for first_round in (True, False):
            for distance, place, index in pairs:
                track = self._tracks[place]
                if distance == math.inf or index not in free:
                    continue
                covered = any(part.patch.within(track.last.patch).area for part in free[index])
                if track not in taken if first_round else covered:
                    taken[track] += free.pop(index)
        for group in free.values():
            self._tracks.append(Track(group[0], group[0], group[0].patch))
            taken[self._tracks[-1]] = group
        for track in self._tracks:
            if track in taken:
                track.add(taken[track])
            else:
                track.misses += 1

    def _end(self, tracks: Sequence[Track]) -> list[Track]:
        """One that had few chances to be seen is confirmed by all of those."""
        confirmed = []
        for track in tracks:
            self._tracks.remove(track)
            middle = track.best.patch.along.middle
            chances = sum(shown.start <= middle <= shown.end for shown in self._shown)
            if track.reported or track.frames >= min(self.min_frames, chances):
                confirmed.append(track)
        self.confirmed += len(confirmed)
        self.unconfirmed += len(tracks) - len(confirmed)
        return [track for track in confirmed if not track.reported]

    def update(self, visible: Patch, sightings: Sequence[Sighting]) -> list[Track]:
        """The defects to report now: those that have come wholly into view, fill it, or have left it."""
        if self._shown:
            self.unseen += max(visible.along.gap(self._shown[-1]), 0)
        self._shown.append(visible.along)
        self._assign(sightings)
        due = [
            track
            for track in self._tracks
            if not track.reported
            and track.frames >= self.min_frames
            and (track.last.fills_view or not track.last.is_entering)
        ]
        for track in due:
            track.reported = True
        due += self._end([track for track in self._tracks if track.has_passed(visible)])
        waiting = [track.best.patch.along.start for track in self._tracks if not track.reported]
        while self._shown[0].end < min([visible.along.start, *waiting]):
            self._shown.popleft()
        return due

    def finish(self) -> list[Track]:
        return self._end(list(self._tracks))


class LapMemory:
    """Knows one camera's defects when the belt brings them round again."""

    def __init__(self, belt_length: float) -> None:
        self.length = belt_length
        self._known: dict[int, tuple[Patch, set[int]]] = {}
        self._passing: dict[int, Track] = {}

    def recognize(self, track: Track) -> int | None:
        """The number of the nearest defect of this class from an earlier lap, if one is near."""
        for number, passing in list(self._passing.items()):
            self._known[number] = passing.extent, set(passing.votes)
            if track.last.visible.along.start - passing.extent.along.end > self.length / 2:
                del self._passing[number]
        along, across = track.extent
        near = []
        for number, (patch, classes) in self._known.items():
            laps = max(round((along.middle - patch.along.middle) / self.length), 1)
            here = Patch(Span(*(end - laps * self.length for end in along)), across)
            sideways = JITTER * track.last.visible.across.length
            if track.category in classes and here.is_near(patch, LAP_DRIFT * self.length, sideways):
                near.append((abs(here.along.middle - patch.along.middle), number))
        return min(near)[1] if near else None

    def remember(self, number: int, track: Track) -> None:
        """In place of its last lap, so that drift does not add up, and no neighbour can pass for it."""
        self._passing[number] = track
