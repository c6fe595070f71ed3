"""A kernel's values about an anchor, in parts that are each computed without cancellation."""

from typing import NamedTuple

from jax import Array


class Parts(NamedTuple):
    """`k(x, y) = level + left(x) + right(y) + rest(x, y)`, in shapes that broadcast to (n, m).

    With a the anchor's features, `level = ⟨a, a⟩`, `left = ⟨φ(x) - a, a⟩` and
    `rest = ⟨φ(x) - a, φ(y) - a⟩`. Centring leaves only `rest`.
    """

    level: Array | float
    left: Array | float
    right: Array | float
    rest: Array

    def plus(self, other: Parts) -> Parts:
        """Return the parts of the sum of two kernels."""
        level, left, right = (a + b for a, b in zip(self[:3], other[:3], strict=True))
        return Parts(level, left, right, self.rest + other.rest)

    def times(self, other: Parts) -> Parts:
        """Return the parts of the product of two kernels."""
        a, b = self, other
        mixed = a.rest * sum(b) + b.rest * (a.level + a.left + a.right)
        return Parts(
            a.level * b.level,
            a.level * b.left + a.left * (b.level + b.left),
            a.level * b.right + a.right * (b.level + b.right),
            a.left * b.right + a.right * b.left + mixed,
        )
