"""Kernels, their blocks and their default bandwidths."""
