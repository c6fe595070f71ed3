"""Every function beside its rival, varying one thing at a time from 2,000 rows of 10 columns.

Usage: python -m experiments.benchmarks.matrix [JOB ...], where a job is a function, a variant, or
`function:variant`.
"""

import functools
import time

import jax
import numpy as np

from experiments.benchmarks.cases import CASES
from experiments.benchmarks.timing import peak_gigabytes, print_rows, timed

SECONDS = 0.5
JOBS = [f"{name}:{variant}" for name, case in CASES.items() for variant in case.variants.split()]
# The operations of an exponential, in the time that a matrix product takes for one.
EXPONENTIAL = 80


def draw(n=2000, d=10, dtype=np.float64):
    """Return skewed, correlated columns, a noisy function of them, and a bandwidth."""
    rng = np.random.default_rng(2027)
    x = rng.gamma(4, size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / (2 * d**0.5))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = np.sin(x + np.roll(x, 1, axis=1)) + 0.5 * rng.normal(size=x.shape)
    return x.astype(dtype), y.astype(dtype), (1.5 * d) ** 0.5


def through(variant, function):
    """Return `function(x, y, s)` as the variant's interface calls it."""
    if variant == "grad":
        return jax.jit(jax.grad(lambda *args: function(*args).sum()))
    if variant == "vmap":
        batch = jax.jit(jax.vmap(function, (None, None, 0)))
        return lambda x, y, s: batch(x, y, s * np.array([0.5, 1, 2]))
    return jax.jit(function)


def product_rate():
    matrix = jax.numpy.ones((2000, 2000))
    return 2 * 2000**3 / min(timed(lambda: matrix @ matrix, 3, 0)[0])


def measure(job):
    name, variant = job.split(":")
    case, (setting, _, value) = CASES[name], variant.partition("=")
    jax.config.update("jax_enable_x64", variant != "float32")
    changes = {setting: int(value)} if value else {}
    data = draw(**changes, dtype=np.float32 if variant == "float32" else np.float64)
    n, d = data[0].shape

    def ours(x, y, s):
        return case.ours(x, y, s, (lambda **_: {}) if variant == "default" else dict)

    transformed = variant in ("jit", "vmap", "grad")
    call = through(variant, ours) if transformed else ours
    call = case.estimator if variant == "estimator" else call
    # The first two large matrices of a process lie on pages that have never been touched.
    times, answer = timed(functools.partial(call, *data), 2 + name[0].isupper(), SECONDS)
    warm, peak = min(times[1:]), peak_gigabytes()

    rivals = {"formula": case.formula and through(variant, case.formula)}
    rivals |= {} if variant in ("vmap", "grad") else {"peer": case.peer}
    rivals = {"formula": jax.jit(case.tuned)} if variant == "default" and case.tuned else rivals
    results = []
    for kind, rival in rivals.items():
        if rival and (n <= 2000 or kind in case.quadratic):
            time.sleep(0.2)  # The threads of one library spin on into the other's time.
            taken, theirs = timed(functools.partial(rival, *data), 1 + (kind == "formula"), SECONDS)
            results.append((min(taken), kind, theirs))

    cells = [name, variant, f"{warm:.3g}", f"{times[0]:.2g}", f"{peak:.1f}"]
    if results:
        best, kind, theirs = min(results, key=lambda result: result[0])
        alike = variant != "default" and not name.endswith("_test")
        alike = alike and np.shape(theirs) == answer.shape
        gap = f"{np.abs(answer - theirs).max() / np.abs(theirs).max():.0e}" if alike else ""
        cells += [f"{kind} {best:.3g}", f"{best / warm:.3g}×", gap]
    operations = case.values * n * n * (2 * d + EXPONENTIAL) * (n * d >= 200_000)
    share = f"{operations / warm / product_rate():.0%}" if operations else ""
    return [*cells, *[""] * (8 - len(cells)), share]


if __name__ == "__main__":
    times = "jkm (s)", "First call (s)", "Peak (GB)", "Rival (s)", "Ratio"
    print_rows(__doc__, ("Function", "Variant", *times, "Differ by", "Rate"), measure, JOBS)
