"""Finding the jobs, timing one, and printing a table of them."""

import argparse
import concurrent.futures
import importlib
import multiprocessing
import resource
import sys
import time

import jax
import numpy as np

# A side is repeated until it has run this long, and its best time counts.
SECONDS_PER_SIDE = 4


def all_jobs():
    """Collect the `JOBS` of this package's modules: functions that build a `Job`, by name."""
    jobs = {}
    for name in "regression", "components", "independence", "classical", "graphs", "start":
        jobs |= importlib.import_module(f"experiments.benchmarks.{name}").JOBS
    return jobs


def timed(function, least, seconds=SECONDS_PER_SIDE):
    times = []
    while len(times) < least or (sum(times[least > 1 :]) < seconds and len(times) < 30):
        start = time.perf_counter()
        answer = jax.tree.map(np.asarray, function())
        times.append(time.perf_counter() - start)
    return times, answer


def measure(name):
    jax.config.update("jax_enable_x64", True)
    job = all_jobs()[name]()
    ours, our_answer = timed(job.ours, least=3)
    peak = peak_gigabytes()
    theirs, their_answer = timed(job.theirs, least=1)
    ratio = min(theirs) / min(ours[1:])
    cells = [name, job.work, job.peer, f"{min(theirs):.3g}", f"{min(ours[1:]):.3g}"]
    cells += [f"{ours[0]:.3g}", f"{peak:.1f}", f"{ratio:.3g}×", f"{job.target:g}×"]
    return [*cells, job.compare(our_answer, their_answer)]


def peak_gigabytes():
    """Return the most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def print_rows(description, header, measure, jobs):
    """Print a Markdown table of the jobs on the command line, each from a process of its own."""
    parser = argparse.ArgumentParser(description=description)
    known = {part for job in jobs for part in (job, *job.split(":"))}
    parser.add_argument("names", nargs="*", metavar="JOB", help=f"any of: {', '.join(jobs)}")
    asked = set(parser.parse_args().names or jobs)
    if asked - known:
        parser.error(f"no such job: {', '.join(asked - known)}")
    names = [job for job in jobs if asked & {job, *job.split(":")}]
    print(f"JAX {jax.__version__}, {multiprocessing.cpu_count()} cores\n")
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for cells in pool.map(measure, names):
            print("|", " | ".join(cells), "|", flush=True)
