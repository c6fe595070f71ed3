"""What the property tests draw."""

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from tests.catalog import ROWS

SEEDS = st.integers(0, 2**16)
COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(size=n),
    "heavy": lambda rng, n: rng.standard_t(3, n),
    "counts": lambda rng, n: rng.permutation(np.r_[0.0, 1, 2, rng.poisson(2, n - 3)]),
    "flags": lambda rng, n: rng.permutation(np.arange(n) < rng.integers(n // 8, n // 2)) * 1.0,
    "clusters": lambda rng, n: rng.normal(size=n) + 8 * rng.integers(2, size=n),
}


def examples(count):
    """The fixtures hold settings and not state, so all of a test's examples may share them."""
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )


@st.composite
def tables(draw, n=ROWS):
    """Two columns of any kinds, and a noisy function of the first."""
    rng = np.random.default_rng(draw(SEEDS))
    x = np.column_stack([COLUMNS[draw(st.sampled_from(list(COLUMNS)))](rng, n) for _ in range(2)])
    signal = np.tanh((x[:, 0] - x[:, 0].mean()) / x[:, 0].std())
    return x, signal + draw(st.floats(0.1, 0.5)) * rng.normal(size=n)


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


def pairs(values):
    return st.tuples(values, values)
