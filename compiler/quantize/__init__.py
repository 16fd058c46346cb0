"""From a float graph and sample inputs to 16-bit words. docs/arithmetic.md explains the choices."""

from collections.abc import Iterable, Mapping

from accelc.compiler.quantize.channels import Channels
from accelc.compiler.quantize.formats import assign_formats
from accelc.compiler.quantize.ranges import choose_ranges
from accelc.compiler.quantize.statistics import Interval, measure
from accelc.golden.graph import Array, Graph, QuantizedGraph
from accelc.golden.threads import one_thread


@one_thread()
def quantize(
    graph: Graph,
    calibration: Iterable[Mapping[str, Array]],
    winograd: frozenset[str] = frozenset(),
    *,
    input_bounds: Mapping[str, Interval] | None = None,
    headroom: float = 1.0,
) -> QuantizedGraph:
    """Keeps every operation's name, place and shape. Those named in `winograd` become WinogradConv.

    Each calibration sample gives every input as [channels, height, width]. `input_bounds` gives limits that
    are certain, such as those of pixels. `headroom` multiplies the margin left around what calibration saw.
    """
    statistics = measure(graph, calibration)
    channels = Channels(graph)
    ranges = choose_ranges(graph, channels, statistics, input_bounds or {}, headroom)
    return assign_formats(graph, channels, ranges, winograd)
