"""One row of the table: two ways to do the same work, and how their answers are compared."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


def relative_difference(ours, theirs):
    """Describe the largest difference, relative to the peer's largest value."""
    return f"differ by {np.abs(ours - theirs).max() / np.abs(theirs).max():.0e}"


class Job(NamedTuple):
    """`ours` and `theirs` fit and predict. `target` is the ratio of their times to reach."""

    work: str
    peer: str
    target: float
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    compare: Callable[[Any, Any], str] = relative_difference
