"""Calls that have to be refused, in a process that is killed if they start the work instead."""

import resource
import time

import jax
import numpy as np
import pytest

import jkm
from tests.catalog import METHODS, paired

MEMORY_BYTES = 6 * 2**30
PROCESSOR_SECONDS = 600
ROWS = 3_000_000


def calls():
    x = np.random.default_rng(0).standard_normal((ROWS, 10), np.float32)
    for case in METHODS:
        if case.planned and case.name != "kdr":  # A projection has low rank.
            data = case.arrange(
                x, x[::-1] if case.arrange is paired and not case.target else x[:, 0]
            )
            yield case.name, lambda case=case, data=data: case.read(case(data), **data)
    endless = ["a"]
    endless.append(endless)
    yield "gram", lambda: jkm.gram(jkm.Gaussian(1.0), x)
    yield "classes", lambda: jkm.svm(x[:100_000], np.arange(100_000) % 1000)
    yield "tree", lambda: jkm.gram(jkm.Subtree(), [endless])
    yield "string", lambda: jkm.encode(jkm.Spectrum(1), [list(range(100_000))] + ["a"] * 10_000)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")  # The limits below do not bind a GPU.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
    for name, call in calls():
        start = time.perf_counter()
        with pytest.raises(jkm.JKMError, match=r"budget|classes|nodes|limit"):
            call()
        print(f"{name}: refused after {time.perf_counter() - start:.1f} s", flush=True)
