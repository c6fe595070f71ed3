"""Progress bars, and the loops that the host drives so that it can draw them."""

import contextvars
import math
import sys
from collections.abc import Callable
from typing import Any

from jax import Array, lax
lazy from tqdm import tqdm

from jkm.base.tracing import is_traced

# A bar appears once its work has taken this many seconds.
DELAY = 3.0

_SHOWN = contextvars.ContextVar("shown", default=True)


def progress_bar(label: str, shown: bool, **options: Any) -> Any:
    """Return a bar that draws on a terminal or in a notebook, and nowhere else."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(desc=label, disable=not (shown and watched), delay=DELAY, leave=False, **options)


def stepwise(function: Any, shown: bool) -> Any:
    """Return a compiled function's body, so that on concrete inputs the host drives its loops."""

    def run(*args: Any, **kwargs: Any) -> Any:
        context = contextvars.copy_context()
        context.run(_SHOWN.set, shown)
        return context.run(function.__wrapped__, *args, **kwargs)

    return run


def converge[S](label: str, error: Callable[[S], Array], step: Callable[[S], S], state: S) -> S:
    """Apply `step` while `error`, a multiple of the tolerance, is above 1."""
    if is_traced(state):
        return lax.while_loop(lambda state: error(state) > 1, step, state)
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar(label, _SHOWN.get(), total=1.0, bar_format=layout, miniters=0) as bar:
        largest = 1.0
        while (now := float(error(state))) > 1:
            if math.isfinite(now):  # The error falls geometrically, so its logarithm keeps time.
                largest = max(largest, now)
                bar.update(max(1 - math.log(now, largest) - bar.n, 0))
            if is_traced(state := step(state)):
                return converge(label, error, step, state)
    return state
