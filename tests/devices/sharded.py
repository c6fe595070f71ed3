"""Run by the tests as a program, since JAX fixes its devices when it starts.

Usage: sharded.py CHECK [ADDRESS PROCESS]. With an address it is one of two processes.
"""

import math
import re
import sys

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jkm
from jkm.base import resources
from jkm.operators import planner

N, RANK = 1200, 64
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 5))
Y = np.sin(X[:, 0]) + 0.2 * RNG.normal(size=N)
KERNEL = jkm.Gaussian(3.0)
FEW = {"kernel": KERNEL, "max_rank": RANK}

# Between them these take every form: held by rows, streamed, low-rank and Nyström in tiles.
METHODS = {
    "ridge": lambda x, y: jkm.ridge(x, y, reg=1e-3).predict(x),
    "nystrom": lambda x, y: jkm.ridge(x, y, kernel=KERNEL, reg=1e-3, rank=RANK).predict(x),
    "kpca": lambda x, y: jkm.kpca(x, 2, kernel=KERNEL).scores,
    "kcca": lambda x, y: jkm.kcca(x[:, 0], y, **FEW).scores[0],
    "kcca_full": lambda x, y: jkm.kcca(x, y, kernel=KERNEL, max_rank=(None, RANK)).scores[0],
    "hsic": lambda x, y: jkm.hsic(x, x**2, kernel=KERNEL),
    "hsic_gradient": jax.grad(lambda x, y: jkm.hsic(x[:, 0], y, **FEW)),
    "kdr": lambda x, y: jkm.kdr(x, y, 1, max_rank=RANK).transform(x),
}


def by_rows(kind=AxisType.Auto):
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), axis_types=(kind,))
    rows = NamedSharding(mesh, PartitionSpec("rows"))
    return [jax.make_array_from_callback(a.shape, rows, a.__getitem__) for a in (X, Y)]


def assert_same(actual, expected):
    """Compare the rows that this process has, and check that each device has only its share."""
    expected = np.asarray(expected)
    for shard in actual.addressable_shards:
        limit = 1e-5 * np.abs(expected).max()
        np.testing.assert_allclose(shard.data, expected[shard.index], rtol=0, atol=limit)
        assert not actual.ndim or len(shard.data) == N // jax.device_count()


def largest_transfer(program):
    pattern = r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\("
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(re.findall(pattern, program)))
    sizes = [tuple(map(int, shape.split(","))) for shape in shapes]
    return max((math.prod(size) for size in sizes if max(size) >= N // 4), default=0)


def compiled(name):
    program = jax.jit(METHODS[name]).lower(*by_rows()).compile()
    assert largest_transfer(program.as_text()) < N * RANK // 2
    assert_same(program(*by_rows()), jax.jit(METHODS[name])(X, Y))


def streamed(name):
    resources.CPU = resources.CPU._replace(stored_bytes=1e6)
    compiled(name)


def plain(name):
    assert_same(METHODS[name](*by_rows()), METHODS[name](X, Y))


def explicit(name):
    (x, y), expected = by_rows(AxisType.Explicit), METHODS[name](X, Y)
    assert_same(METHODS[name](x, y), expected)
    assert_same(jax.jit(METHODS[name])(x, y), expected)
    with jax.set_mesh(x.sharding.mesh):
        assert_same(METHODS[name](x, y), expected)
        assert_same(jax.jit(METHODS[name])(x, y), expected)


def swept(_):
    def intercept(reg):
        return jkm.ridge(X[:40], Y[:40], kernel=KERNEL, reg=reg).intercept

    grids, mesh = {"reg": np.geomspace(1e-4, 1, 7)}, jax.make_mesh((jax.device_count(),), ("i",))
    expected = np.asarray(jkm.sweep(intercept, grids))
    assert np.asarray(jkm.sweep(intercept, grids, mesh=mesh)) == pytest.approx(expected)
    with jax.set_mesh(mesh):
        assert np.asarray(jkm.sweep(intercept, grids, mesh=mesh)) == pytest.approx(expected)


if __name__ == "__main__":
    checks, *cluster = sys.argv[1:]
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if cluster else 4)
    if cluster:
        address, process = cluster
        jax.distributed.initialize(address, 2, int(process), coordinator_bind_address=address)
    resources.CPU = resources.CPU._replace(tile=128, direct_rows=0)
    planner.CANDIDATE_ROWS = 256
    for check in checks.split(","):
        kind, _, name = check.partition(":")
        globals()[kind](name)
        print("passed", check)
