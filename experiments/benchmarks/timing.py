"""Finding the jobs, and timing one."""

import importlib
import pkgutil
import time
from pathlib import Path

import jax
import numpy as np

# A side is repeated until it has run this long, and its best time counts.
SECONDS_PER_SIDE = 4


def all_jobs():
    """Collect the `JOBS` of this package's modules: functions that build a `Job`, by name."""
    jobs = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("_"):
            found = importlib.import_module(f"experiments.benchmarks.{module.name}")
            jobs |= getattr(found, "JOBS", {})
    return jobs


def timed(function, least):
    times = []
    while len(times) < least or (sum(times[least > 1 :]) < SECONDS_PER_SIDE and len(times) < 30):
        start = time.perf_counter()
        answer = jax.tree.map(np.asarray, function())
        times.append(time.perf_counter() - start)
    return times, answer


def measure(name):
    jax.config.update("jax_enable_x64", True)
    job = all_jobs()[name]()
    ours, our_answer = timed(job.ours, least=3)
    theirs, their_answer = timed(job.theirs, least=1)
    ratio = min(theirs) / min(ours[1:])
    cells = [name, job.work, job.peer, f"{min(theirs):.3g}", f"{min(ours[1:]):.3g}"]
    cells += [f"{ours[0]:.3g}", f"{ratio:.3g}×", f"{job.target:g}×"]
    return [*cells, job.compare(our_answer, their_answer)]
