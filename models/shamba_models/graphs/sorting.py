"""Order statistics of many short intervals at once.

onnxruntime's TopK takes about 30 ns a value. For short intervals, a sorting network of
elementwise Min and Max nodes, each working on the whole batch, is ten times as fast.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from shamba_models.graphs.builder import Value

LONGEST_NETWORK = 24


def order_statistics(
    series: Value, starts: Sequence[int], width: int, ranks: Sequence[int]
) -> Value:
    """From (time, series), give (ranks, intervals, series): each interval's rank-th smallest."""
    graph = series.graph
    steps = np.arange(width)[:, None] + np.array(starts)
    if width > LONGEST_NETWORK:
        intervals = series.take(steps, axis=0)
        ordered, _ = graph.op_with_outputs(2, "TopK", intervals, [width], axis=0, largest=0)
        return ordered.take(ranks, axis=0)

    wires = [series.take(step[None], axis=0) for step in steps]
    for low, high, needed in _comparators_for(width, ranks):
        pair = wires[low], wires[high]
        if low in needed:
            wires[low] = graph.op("Min", *pair)
        if high in needed:
            wires[high] = graph.op("Max", *pair)
    return graph.concat([wires[rank] for rank in ranks], axis=0)


def _comparators_for(width: int, ranks: Sequence[int]) -> list[tuple[int, int, set[int]]]:
    """The comparators that `ranks` depend on, each with the wires still needed after it."""
    needed, kept = set(ranks), []
    for low, high in reversed(list(_sorting_network(width))):
        if needed & {low, high}:
            kept.append((low, high, needed))
            needed = needed | {low, high}
    return kept[::-1]


def _sorting_network(width: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort, as pairs of wires to put in order."""
    run = 1
    while run < width:
        gap = run
        while gap >= 1:
            for start in range(gap % run, width - gap, 2 * gap):
                for low in range(start, min(start + gap, width - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
            gap //= 2
        run *= 2
