"""From a float graph and sample inputs to 16-bit words. docs/arithmetic.md explains the choices."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice

from accelc.compiler.quantize.channels import Channels
from accelc.compiler.quantize.formats import assign_formats
from accelc.compiler.quantize.ranges import choose_ranges
from accelc.compiler.quantize.statistics import Interval, measure
from accelc.compiler.quantize.trial import Trial
from accelc.golden.graph import Array, Graph, QuantizedGraph
from accelc.golden.threads import one_thread

HEADROOMS = (2.0, 4.0)
COMFORTABLE_SQNR_DB = 45
TRIAL_SAMPLES = 2


@one_thread()
def quantize(
    graph: Graph,
    calibration: Iterable[Mapping[str, Array]],
    winograd: frozenset[str] = frozenset(),
    *,
    input_bounds: Mapping[str, Interval] | None = None,
    seen_before: Mapping[str, Interval] | None = None,
    headrooms: Sequence[float] = HEADROOMS,
) -> QuantizedGraph:
    """Keeps every operation's name, place and shape. Those named in `winograd` become WinogradConv.

    Each calibration sample gives every input as [channels, height, width]. `input_bounds` gives limits that
    are certain, such as those of pixels. `headrooms` are rising factors on the margin around what calibration
    saw: the first is always granted, and each further one while the outputs have precision to spare.
    `seen_before` gives biased sums that other inputs are known to reach.
    """
    remaining = iter(calibration)
    first = list(islice(remaining, TRIAL_SAMPLES))
    statistics, channels = measure(graph, chain(first, remaining)), Channels(graph)
    for name, (low, high) in (seen_before or {}).items():
        if seen := statistics.get(name):
            statistics[name] = seen._replace(lows=seen.lows.clip(max=low), highs=seen.highs.clip(min=high))
    candidates = (
        assign_formats(
            graph,
            channels,
            choose_ranges(graph, channels, statistics, input_bounds or {}, headroom),
            winograd,
        )
        for headroom in headrooms
    )
    chosen, trial = next(candidates), Trial(graph, first)
    for roomier in candidates:
        if trial.worst_sqnr_db(roomier) < COMFORTABLE_SQNR_DB:
            break
        chosen = roomier
    return chosen
