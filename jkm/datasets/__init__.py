"""Standard simulations, each with its ground truth. They return NumPy arrays."""

from jkm.datasets.independence import CONDITIONALS, conditional
from jkm.datasets.reduction import REDUCTIONS, reduction, subspace_error
from jkm.datasets.sources import amari_error, mixture

__all__ = [
    "CONDITIONALS",
    "REDUCTIONS",
    "amari_error",
    "conditional",
    "mixture",
    "reduction",
    "subspace_error",
]
