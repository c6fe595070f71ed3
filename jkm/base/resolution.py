"""How finely a table was recorded, which its dtype does not tell."""

import numpy as np

# Rows on which a grid is looked for.
CHECKED_ROWS = 256
# Decimal places, or significant digits, that a file may have been rounded to.
DIGITS = range(8)


def rounding_errors(x: np.ndarray) -> np.ndarray:
    """Return each column's root mean square error, from the coarsest grid that holds its values."""
    return np.array(
        [_rounding_error(column, np.finfo(x.dtype).eps) for column in x.T.astype(float)]
    )


def _rounding_error(column: np.ndarray, eps: float) -> float:
    values = np.unique(column)
    some = values[:: -(-len(values) // CHECKED_ROWS)]
    some = some[some != 0]
    if len(values) < 3 or not np.isfinite(values).all():
        return 0.0
    decade, octave = 10 ** np.floor(np.log10(abs(some))), 2 ** np.floor(np.log2(abs(some)))
    slack = 4 * eps * abs(some)

    def error(
        step: np.ndarray | float, origin: float = 0.0, slack: np.ndarray | float = 0
    ) -> float:
        counts = (some - origin) / step
        fits = np.abs(counts - counts.round()) * step <= np.minimum(slack, step / 8)
        return float(np.sqrt(np.mean(np.square(step)) / 12)) if fits.all() else 0.0

    # A converter's counts may have any gain and origin.
    span = values[-1] - values[0]
    count = span / np.round(span / np.diff(values).min())
    return max(
        *(error(unit / 10**digits, slack=slack) for digits in DIGITS for unit in (1.0, decade)),
        *(error(octave * np.finfo(dtype).eps) for dtype in (np.float16, np.float32)),
        error(count, values[0], 4 * eps * abs(values).max()),
    )
