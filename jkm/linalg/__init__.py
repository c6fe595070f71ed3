"""Numerical linear algebra. It knows no kernels and no statistics."""
