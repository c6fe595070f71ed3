"""What a method asks of a Gram operator, and what each form takes to provide it."""

import math
from typing import NamedTuple

from jkm.base.resources import Cost, memory_budget, operation_budget, platform
from jkm.base.sharding import shard_count
from jkm.kernels.samples import Sample

# Right-hand sides that one pass over the matrix serves at the price of one.
COLUMNS_PER_PASS = 8
# Conjugate-gradient steps to expect where the spectrum cannot be seen.
TYPICAL_ITERATIONS = 20
# The operations of one kernel value, besides one for each column.
VALUE_OPERATIONS = 50
# Arrays of the size of a matrix or a factor that are alive at once while it is used.
COPIES = 4
# The columns of a sketch are at most this many, and those of a solver's vectors about so many.
WIDEST_SKETCH = 2048
VECTORS = 128


class Work(NamedTuple):
    """What a method will do with the operator: passes over it, solves, or a whole inverse.

    `blind` says that it compares the operator with another, so that a Nyström model must not pick
    its landmarks by their positions. Two that did would look dependent.
    """

    products: int = 0
    solves: int = 0
    inverse: bool = False
    blind: bool = False

    def passes(self, iterations: float = TYPICAL_ITERATIONS) -> float:
        """Return the passes over the matrix, if each solve takes this many."""
        return self.products + self.solves * iterations


def solves(columns: int) -> Work:
    """Return the work of solving for this many right-hand sides together."""
    return Work(solves=math.ceil(columns / COLUMNS_PER_PASS))


def stored_bytes() -> float:
    """Return the size of the largest matrix or factor that a device holds by choice."""
    return min(platform().stored_bytes, memory_budget() / COPIES)


def _rows(sample: Sample) -> float:
    """Return the rows that one device has."""
    return sample.n / shard_count(sample.points)


def stored_columns(sample: Sample) -> float:
    """Return the width of the widest matrix of the sample's rows that is held by choice."""
    return stored_bytes() / (_rows(sample) * sample.dtype.itemsize)


def factor_cost(sample: Sample, rank: float, rows: int | None = None) -> Cost:
    """Return the cost of a low-rank form that holds this many rows of its factor, or all."""
    entries = (_rows(sample) if rows is None else rows + rank) * rank
    return Cost(COPIES * entries * sample.dtype.itemsize, 4 * _rows(sample) * rank**2)


def whole_cost(sample: Sample, work: Work, iterations: float = TYPICAL_ITERATIONS) -> Cost:
    """Return the cost of the work at full rank, in the form that takes the least memory."""
    n, size = float(sample.n), sample.dtype.itemsize
    if work.inverse:  # Every device factors the whole matrix.
        return Cost(COPIES * n * n * size, 4 * n**3)
    width = VECTORS + 2 * sketch_columns(sample) * bool(work.solves)
    value = VALUE_OPERATIONS + sample.points.shape[1]
    values = value * work.passes(iterations)
    if n <= stored_columns(sample):
        values = min(values, value + 2 * work.passes(iterations))
    return Cost(_rows(sample) * width * size, _rows(sample) * n * values)


def sketch_columns(sample: Sample) -> float:
    """Return the preconditioner's width, at which it costs about as much as the iterations."""
    return min(4 * math.sqrt(sample.n), WIDEST_SKETCH, stored_columns(sample) / 2)


def affordable_rank(sample: Sample, work: Work) -> float:
    """Return the largest rank at which a factor is the way to do the work."""
    n = sample.n
    if not whole_cost(sample, work).is_affordable:
        one = factor_cost(sample, 1)
        return min(
            memory_budget() / one.memory, (operation_budget() / one.operations) ** 0.5, n / 2
        )
    # Otherwise the factor, at about 4nr² operations, has to cost less than all of K.
    if work.inverse:
        rank = n / 2
    elif n <= stored_columns(sample):
        rank = min(n / 3, math.sqrt(n * (100 + 4 * work.passes())))
    else:
        rank = math.sqrt(n * 40 * work.passes())
    return min(rank, stored_columns(sample))
