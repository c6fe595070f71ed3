"""What the tests over the catalog share: their parameters and their comparisons."""

import itertools

import numpy as np
import pytest

from tests.catalog import CASES
from tests.support import accuracy, assert_close


def cases(quick=(), where=lambda case: True, among=None, **axes):
    """Parametrize over cases, and over the fixtures in `axes`, which list their parameters.

    Only the `quick` cases, at the first value of each axis, run by default.
    """
    chosen = [case for case in among or CASES.values() if where(case)]
    assert set(quick) <= {case.name for case in chosen}
    points, params = list(itertools.product(*axes.values())), []
    for point, case in itertools.product(points, chosen):
        if not case.planned and dict(zip(axes, point, strict=True)).get("form", "dense") != "dense":
            continue
        name = "-".join([case.name, *(getattr(value, "__name__", value) for value in point)])
        marks = () if case.name in quick and point == points[0] else pytest.mark.thorough
        params.append(pytest.param(case, *point, id=name, marks=marks))
    if not axes:
        return pytest.mark.parametrize("case", params)
    return pytest.mark.parametrize(("case", *axes), params, indirect=list(axes))


def assert_formula(case, result, data, new, dtype):
    """Check that all of a result's numbers are finite, and match the formula where there is one."""
    for values in case.read(result, **new).values():
        assert np.isfinite(values).all()
    for name, error in case.errors(result, data, new).items():
        assert error <= max(accuracy(dtype), case.peer_error), name


def assert_same(actual, expected, tol):
    """Compare two readings of a case. A p-value near 1 is compared on its own scale."""
    assert actual.keys() == expected.keys()
    for name in expected:
        shift = name == "log_pvalue"
        assert_close(np.asarray(actual[name]) - shift, np.asarray(expected[name]) - shift, tol)


def numeric(data):
    """Return the names of the arguments that are floats."""
    return [name for name, values in data.items() if values.dtype.kind == "f"]


def spoiled(data, name, value=np.nan):
    """Return the arguments with one entry of one of them replaced."""
    values = data[name].copy()
    values.flat[3] = value
    return data | {name: values}


def in_other_units(case, data, factors, origins):
    """Rescale and shift each column that a kernel sees."""

    def moved(values):
        columns = slice(values.shape[1]) if values.ndim == 2 else 0
        return values * np.asarray(factors)[columns] + np.asarray(origins)[columns]

    return {name: v if name == case.target else moved(v) for name, v in data.items()}


def shuffled(data, seed):
    """Reorder the rows, alike in arguments that have as many."""
    return {name: v[np.random.default_rng(seed).permutation(len(v))] for name, v in data.items()}
