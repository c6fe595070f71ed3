"""Timings of jkm beside its peers. `python -m experiments.benchmarks` prints the table."""
