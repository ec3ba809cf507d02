"""The nearest rows on a GPU: `nearest_two` searches where it can, and `lists` everywhere else."""

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.matching.constraint import Constraint
from tiepoint.matching.gpu import lists, nearest_two
from tiepoint.matching.gpu.bank import Bank, Batch
from tiepoint.matching.gpu.lists import Results

NEIGHBOUR_BYTES = 12


def nearest(queue: Queue, bank: Bank, batch: Batch, side: int, k: int, constraint: Constraint) -> Buffer:
    """The k nearest rows for one side of each pair, as `Results`. Every pair has room for the longest."""
    each = batch.longest[side] * k
    total = len(batch.pairs) * each
    neighbours = queue.allocate(NEIGHBOUR_BYTES * total)
    finds_two = bank.layout.finds_two and k <= 2 and constraint.allows_all
    if finds_two and not bank.layout.measure.on_floats:
        nearest_two.search_integers(queue, bank, batch, side, k, neighbours)
        return neighbours
    for number, pair in enumerate(batch.pairs):
        results = Results(neighbours, total, k, number * each)
        if finds_two:
            nearest_two.search_floats(queue, bank, batch, number, side, results)
        else:
            lists.search(queue, bank, pair[side], pair[1 - side], constraint, results)
    return neighbours
