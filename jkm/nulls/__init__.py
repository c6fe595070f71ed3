"""Null distributions of quadratic statistics, by moments and by resampling."""
