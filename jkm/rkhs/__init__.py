"""Functions in a reproducing kernel Hilbert space."""
