"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from ssepipe.operators.values.errors import MissingExtra


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an optional dependency, so that its absence names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(f"{error.name} is not installed: install ssepipe[{extra}]") from None
