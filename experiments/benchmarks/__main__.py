"""Time each job in a process of its own, in float64, and print a Markdown table."""

import argparse
import concurrent.futures
import multiprocessing

import jax

from experiments.benchmarks.timing import all_jobs, measure


def main():
    jobs = all_jobs()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB", help=f"any of: {', '.join(jobs)}")
    names = parser.parse_args().names or list(jobs)
    if unknown := set(names) - set(jobs):
        parser.error(f"no such job: {', '.join(unknown)}")
    print(f"JAX {jax.__version__}, {multiprocessing.cpu_count()} cores\n")
    header = "Job", "Work", "Peer", "Peer (s)", "jkm (s)", "First call (s)", "Ratio", "Target"
    print("|", " | ".join(header), "| Answers |\n" + "|---" * 9 + "|")
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for cells in pool.map(measure, names):
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
