"""The classical ways to reduce dimension, from the moments of x within slices of y."""

import numpy as np


def _directions(x, y, dim, slices, term):
    whitener = np.linalg.inv(np.linalg.cholesky(np.cov(x.T, ddof=0))).T
    z, levels = (x - x.mean(axis=0)) @ whitener, np.unique(y)
    if len(levels) <= slices:
        groups = [z[y == level] for level in levels]
    else:
        groups = np.array_split(z[np.argsort(y)], slices)
    _, vectors = np.linalg.eigh(sum(len(group) * term(group) for group in groups))
    return np.linalg.qr(whitener @ vectors[:, ::-1][:, :dim])[0]


def inverse_regression(x, y, dim, slices=10):
    """Sliced inverse regression: the directions in which the slices' means vary."""
    return _directions(x, y, dim, slices, lambda z: np.outer(z.mean(axis=0), z.mean(axis=0)))


def average_variance(x, y, dim, slices=5):
    """SAVE: the directions in which the slices' covariances differ from the whole sample's."""

    def term(z):
        gap = np.eye(z.shape[1]) - np.cov(z.T, ddof=0)
        return gap @ gap

    return _directions(x, y, dim, slices, term)
