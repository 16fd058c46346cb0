"""Times a finished schedule with all units running at once, sharing DDR, ports and banks as the core does.

The timeline takes instructions one at a time, which is quick but gives each the DDR that earlier ones left.
Here work flows at rates that hold from one event to the next.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from accelc.compiler.schedule.conflicts import array_share, share_in_map
from accelc.compiler.schedule.ddr import MemoryWalk
from accelc.compiler.schedule.network import PORT_USERS, Network
from accelc.compiler.schedule.tasks import Compute
from accelc.compiler.schedule.timeline import (
    ARRAY_START,
    DRAIN_LATENCY,
    TRANSFER_LATENCY,
    Entry,
    array_and_drain_ends,
    vector_latency,
)
from accelc.hw.architecture import WEIGHT_RING_WORDS, WORD_BYTES
from accelc.hw.isa import queues
from accelc.hw.isa.common import CHUNK_BYTES, QUEUE_WORD_BITS
from accelc.hw.memory_ports import BEATS_PER_WORD, ports_of
from accelc.hw.registers import Unit

LOAD, WEIGHTS, ARRAY, DRAIN, VECTOR, STORE = Unit

# These are fitted to traces of the RTL.
FRAME_START = 90
BURST_CYCLES = 5.5
"""Of one port, which has eight bursts under way at most."""
FETCH_CYCLES_PER_BYTE = 0.3
CLAIMS = {LOAD: 1.0, WEIGHTS: 2.0, STORE: 2.0}
"""DDR serves bursts in turn, so each unit's share follows how many it keeps waiting."""

FETCH_COST = MemoryWalk(0, CHUNK_BYTES // WORD_BYTES - 1).traffic().cost / CHUNK_BYTES
NEARLY = 1e-6
INSTANT = 1e-3
"""In cycles."""


class Playback(NamedTuple):
    cycles: int
    spans: list[tuple[float, float]]
    """When each entry starts and ends."""


class Queue:
    """One unit's entries. `left` is the share of the current one that is still to do."""

    def __init__(self, unit: Unit, entries: Sequence[Entry]) -> None:
        self.unit, self.entries = unit, [entry for entry in entries if entry.unit == unit]
        self.run_bytes = len(queues.run(unit, {}))
        self.spans: list[tuple[float, float]] = []
        self.retired = [0.0]
        self.free: float = FRAME_START
        self.start, self.left = math.inf, 0.0
        self.speed = self.cost = self.words = self.claim = 0.0
        """Of the current entry: the share of it that a cycle can do, and what all of it takes of DDR."""
        self._coming = iter(self.entries)
        self._take_next()

    def _take_next(self) -> None:
        entry = next(self._coming, None)
        self.awaited: tuple[Sequence[float], int] = (self.retired if entry else ()), 0
        """A unit's retirements, and one that the current entry needs. Never met after the last entry."""
        if entry:
            self.current = entry

    def finish(self, end: float, latency: float) -> None:
        self.spans.append((self.start, end))
        self.retired.append(end + latency)
        self.free, self.start = end, math.inf
        self._take_next()


class Player:
    def __init__(self, network: Network, entries: Sequence[Entry]) -> None:
        self.queues = [Queue(unit, entries) for unit in Unit]
        self.ports = {unit: len(ports_of(network.architecture, user)) for unit, user in PORT_USERS.items()}
        self.shares_a_port = network.architecture.axi_ports == 1
        self.budget = network.ddr_bytes_per_cycle
        self.time = self.buffered = 0.0
        """`buffered` counts the weights that are on the chip ahead of the array."""
        self.stride, self.reading, self.in_map = 1, 1.0, 1.0
        """Of the array's current entry. `reading` is the share of its cycles in which it reads."""
        self.vector_start = 0
        """The first of the vector unit's entries that may not have ended."""
        self.shares: dict[tuple[object, ...], float] = {}

    def _ready(self, queue: Queue, delay: int = 0) -> float:
        """When the current entry can start, if that is known yet."""
        retired, count = queue.awaited
        if count >= len(retired):
            return math.inf
        start = queue.free
        for unit, count in queue.current.waits.items():
            retired = self.queues[unit].retired
            if count >= len(retired):
                queue.awaited = retired, count
                return math.inf
            start = max(start, retired[count] + delay)
        return start

    def _fetched_bytes(self, queue: Queue) -> int:
        return queue.run_bytes + len(queue.current.waits) * QUEUE_WORD_BITS // 8

    def _prepare_transfer(self, queue: Queue, fetched: int) -> None:
        assert queue.current.walk
        traffic, ports = queue.current.walk.traffic(), self.ports[queue.unit]
        on_ports = max(traffic.words * BEATS_PER_WORD, traffic.bursts * BURST_CYCLES) / ports
        queue.speed = 1 / max(on_ports, self._fetched_bytes(queue) * FETCH_CYCLES_PER_BYTE)
        queue.words, queue.cost = traffic.words, traffic.cost + fetched * FETCH_COST
        queue.claim = CLAIMS[queue.unit] * traffic.cost / traffic.bursts

    def _advance_queues(self) -> None:
        """Starts whatever can start. The vector unit never slows, so its entries finish at once."""
        load, weights, array, drain, vector, store = self.queues
        moved = True
        while moved:
            moved = False
            while (start := self._ready(vector)) < math.inf:
                entry, vector.start, moved = vector.current, start, True
                assert isinstance(entry.task, Compute)
                cycles = max(entry.cycles, self._fetched_bytes(vector) * FETCH_CYCLES_PER_BYTE)
                vector.finish(start + cycles + entry.pause, vector_latency(entry.task.kernel))
            if array.start < math.inf and array.left <= 0 and (drain_ready := self._ready(drain)) < math.inf:
                work, moved = array.current.work, True
                assert work
                end, drain.start, drain_end = array_and_drain_ends(work, array.start, array.free, drain_ready)
                array.finish(end, 0)
                drain.finish(drain_end, DRAIN_LATENCY)
        for queue in load, weights, store:
            if queue.start == math.inf and (start := self._ready(queue)) < math.inf:
                queue.start, queue.left, fetched = start, 1, self._fetched_bytes(queue)
                if queue is weights:
                    fetched += array.run_bytes + drain.run_bytes
                self._prepare_transfer(queue, fetched)
        if array.start == math.inf and (start := self._ready(array, ARRAY_START)) < math.inf:
            task, work = array.current.task, array.current.work
            assert isinstance(task, Compute) and work
            array.start, array.left, array.speed, array.words = start, 1, 1 / work.cycles, work.weight_words
            self.stride, self.reading = task.kernel.windows[0].columns.stride, work.read_cycles / work.cycles
            self.in_map = share_in_map(task.kernel)

    def _conflicts(self) -> tuple[float, float]:
        """The factor on the array's speed, and until when it holds."""
        vector = self.queues[VECTOR]
        while self.vector_start < len(vector.spans):
            start, end = vector.spans[self.vector_start]
            if self.time < start:
                return 1, start
            if self.time < end:
                task = vector.entries[self.vector_start].task
                assert isinstance(task, Compute)
                key = task.kernel, task.sources[0], len(task.tile.blocks), self.stride
                if key not in self.shares:
                    self.shares[key] = array_share(task, self.stride)
                return min(1, (1 - (1 - self.shares[key]) * self.in_map) / self.reading), end
            self.vector_start += 1
        return 1, math.inf

    def _shared(self, wanted: dict[Queue, float]) -> dict[Queue, float]:
        """The speeds that the transfers get, from those that they could take."""
        load, weights = self.queues[LOAD], self.queues[WEIGHTS]
        if self.shares_a_port and load in wanted and weights in wanted:
            spare = 1 / BEATS_PER_WORD - wanted[weights] * weights.words
            wanted[load] = min(wanted[load], max(spare, 0) / load.words)
        budget, claims = self.budget, sum(queue.claim for queue in wanted)
        if sum(queue.cost * speed for queue, speed in wanted.items()) > budget:
            for queue in sorted(wanted, key=lambda queue: wanted[queue] * queue.cost / queue.claim):
                wanted[queue] = min(wanted[queue], budget * queue.claim / claims / queue.cost)
                budget, claims = budget - wanted[queue] * queue.cost, claims - queue.claim
        return wanted

    def _step(self) -> bool:
        """Runs to the next event, if there is one."""
        load, weights, array, _, _, store = self.queues
        time, until = self.time, math.inf
        speeds = {}
        for queue in load, weights, store, array:
            if queue.start > time:
                until = min(until, queue.start)
            elif queue.left > 0:
                speeds[queue] = queue.speed
        computing = speeds.pop(array, 0)
        if computing:
            factor, change = self._conflicts()
            computing, until = computing * factor, min(until, change)
        if weights in speeds and self.buffered >= WEIGHT_RING_WORDS - NEARLY:
            speeds[weights] = min(speeds[weights], computing * array.words / weights.words)
        speeds = self._shared(speeds)
        supply = speeds.get(weights, 0) * weights.words
        if computing and self.buffered <= NEARLY and len(weights.spans) <= len(array.spans):
            computing = min(computing, supply / array.words)
        speeds[array], filling = computing, supply - computing * array.words

        for queue, speed in speeds.items():
            if speed:
                until = min(until, time + queue.left / speed)
        room = WEIGHT_RING_WORDS - self.buffered if filling > 0 else self.buffered
        if abs(filling) > NEARLY and room > NEARLY:
            until = min(until, time + room / abs(filling))
        if until == math.inf:
            return False
        self.time, self.buffered = until, self.buffered + filling * (until - time)
        for queue, speed in speeds.items():
            queue.left -= speed * (until - time)
            if speed and queue.left <= speed * INSTANT:
                queue.left, queue.free = 0, until
                if queue is not array:
                    queue.finish(until, TRANSFER_LATENCY)
        return True

    def play(self) -> None:
        self._advance_queues()
        while self._step():
            self._advance_queues()
        assert all(len(queue.spans) == len(queue.entries) for queue in self.queues), "the schedule deadlocks"


def play(network: Network, entries: Sequence[Entry]) -> Playback:
    player = Player(network, entries)
    player.play()
    spans = [iter(queue.spans) for queue in player.queues]
    end = max(queue.retired[-1] for queue in player.queues)
    return Playback(round(end), [next(spans[entry.unit]) for entry in entries])
