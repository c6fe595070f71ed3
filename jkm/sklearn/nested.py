"""The parameters of a kernel, under scikit-learn's nested names."""

import dataclasses
from typing import Any, Self

from sklearn.base import BaseEstimator

from jkm.kernels.base import Kernel
from jkm.kernels.radial import Gaussian


class NestedKernel(BaseEstimator):
    """Makes `kernel__scale`, `kernel__left__scale` and `kernel__0__scale` parameters.

    Setting one replaces `kernel` by a changed copy. On a tuple, a name without a position goes to
    every member that has it.
    """

    kernel: Any
    # What `None` stands for, in each of the function's variables.
    _default_kernels: tuple[Kernel, ...] = (Gaussian(),)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the estimator's parameters, and with `deep` those of its kernel too."""
        params = super().get_params(deep=deep)
        return params | _nested("kernel", self._explicit_kernel()) if deep else params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, with each part of a kernel set before the parameters inside it."""
        nested = [name for name in params if name.startswith("kernel__")]
        super().set_params(**{name: params[name] for name in params if name not in nested})
        for name in sorted(nested, key=_specificity):
            self.kernel = self._kernel_with(name, params[name])
        return self

    def _explicit_kernel(self) -> Any:
        """Return `kernel` with the defaults in place of `None`."""
        defaults = self._default_kernels
        if self.kernel is None:
            return defaults[0] if len(set(defaults)) == 1 else defaults
        if isinstance(self.kernel, tuple) and len(self.kernel) == len(defaults):
            return tuple(d if k is None else k for k, d in zip(self.kernel, defaults, strict=True))
        return self.kernel

    def _kernel_with(self, name: str, value: Any) -> Any:
        kernel, path = self._explicit_kernel(), name.split("__")[1:]
        if path[0].isdigit() and not isinstance(kernel, tuple):
            kernel = (kernel,) * len(self._default_kernels)
        paths = [path]
        if isinstance(kernel, tuple) and not path[0].isdigit():
            paths = [[position, *path] for position in _parts(kernel)]
        known = _nested("kernel", kernel)
        paths = [each for each in paths if "__".join(["kernel", *each]) in known]
        if not paths:
            raise ValueError(
                f"Invalid parameter {name!r} for estimator {self}. "
                f"The parameters of its kernel are: {list(known)}."
            )
        for each in paths:
            kernel = _replaced(kernel, each, value)
        return kernel


def _specificity(name: str) -> tuple[int, int]:
    """Sort shallow names first, and one for all members before the same for one member."""
    path = name.split("__")
    return sum(not step.isdigit() for step in path), len(path)


def _parts(node: Any) -> dict[str, Any]:
    """Return the fields of a kernel, or the members of a tuple."""
    if isinstance(node, Kernel):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return {str(i): member for i, member in enumerate(node)} if isinstance(node, tuple) else {}


def _nested(prefix: str, node: Any) -> dict[str, Any]:
    params = {}
    for name, part in _parts(node).items():
        params[f"{prefix}__{name}"] = part
        if isinstance(part, Kernel):
            params |= _nested(f"{prefix}__{name}", part)
    return params


def _replaced(node: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    parts = _parts(node)
    change = {path[0]: _replaced(parts[path[0]], path[1:], value)}
    return tuple((parts | change).values()) if isinstance(node, tuple) else node.replace(**change)
