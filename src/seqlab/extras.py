"""The optional libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

from seqlab.errors import SeqlabError


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Say how to install the optional libraries that this block imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SeqlabError(
            f"This needs {error.name}, which comes with seqlab's {name} extra. "
            f'In a clone of seqlab: pip install ".[{name}]"'
        ) from error
