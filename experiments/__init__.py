"""Runnable studies and benchmarks. They are not part of the installed package."""
