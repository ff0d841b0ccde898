"""Rows in the making: values by column name. A column that is left out is null."""

from collections.abc import Iterator
from typing import Any

from ssepipe.sinks.tables.ledger import USAGE_COLUMNS

Records = Iterator[dict[str, Any]]


def fields(value: object, *names: str) -> dict[str, Any]:
    """Attributes that have the names of their columns."""
    return {name: getattr(value, name) for name in names}


def usage_fields(usage: object) -> dict[str, Any]:
    """The cost and tokens of a `Usage`, if there is one."""
    return fields(usage, *USAGE_COLUMNS) if usage else {}
