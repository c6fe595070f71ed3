"""Standard simulations, each with its ground truth. They return NumPy arrays."""

from jkm.datasets.reduction import REDUCTIONS, reduction, subspace_error

__all__ = ["REDUCTIONS", "reduction", "subspace_error"]
