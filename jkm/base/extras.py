"""The import of packages that only an extra installs."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def extra(name: str) -> Iterator[None]:
    """Name the extra in the error, if an import inside the block finds no package."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f'This needs {error.name}. Install it with `pip install "jkm[{name}]"`.'
        raise ModuleNotFoundError(message, name=error.name) from error
