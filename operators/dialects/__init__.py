"""The dialects that come with ssepipe, and the parts for writing another."""

from collections.abc import Mapping

from ssepipe.operators.core.notices import Speaking
from ssepipe.operators.dialects.ai_sdk import AI_SDK, NUMBERED, PLAIN
from ssepipe.operators.dialects.novo import NOVO, NOVO_WORKER
from ssepipe.operators.dialects.vera import VERA
from ssepipe.operators.protocol.dialect import Details, Dialect, Recovery
from ssepipe.operators.protocol.endings import Ending, FinishEnding, StockEnding
from ssepipe.operators.values.errors import UsageError

__all__ = [
    "AI_SDK",
    "NOVO",
    "NOVO_WORKER",
    "NUMBERED",
    "PLAIN",
    "VERA",
    "Details",
    "Dialect",
    "Ending",
    "FinishEnding",
    "Recovery",
    "StockEnding",
]

BUNDLED = {dialect.name: dialect for dialect in (AI_SDK, NUMBERED, VERA, NOVO_WORKER, NOVO)}


def named(dialect: Dialect | str | None) -> Dialect | None:
    if not isinstance(dialect, str):
        return dialect
    if dialect in BUNDLED:
        return BUNDLED[dialect]
    from importlib.metadata import entry_points  # slow to import, and rarely needed

    installed = entry_points(group="ssepipe.dialects")
    if dialect not in installed.names:
        names = ", ".join(sorted({*BUNDLED, *installed.names}))
        raise UsageError(f"there is no dialect {dialect!r}: choose from {names}, or pass your own as dialect=")
    found: Dialect = installed[dialect].load()
    return found


def owning(chunk_type: str) -> Dialect | None:
    """The dialect that a chunk type belongs to by its name alone."""
    return next((d for d in BUNDLED.values() if d.prefix and chunk_type.startswith(d.prefix)), None)


def sending(headers: Mapping[str, str]) -> Dialect | None:
    """The dialect, if there is just one, that a response's headers name."""
    named_in = [
        d for d in BUNDLED.values() if any(d.name in name and name in headers for name in d.id_headers.values())
    ]
    return named_in[0] if len(named_in) == 1 else None


def guess(chunk_type: str, *, numbered: bool) -> Dialect:
    return owning(chunk_type) or (NUMBERED if numbered else AI_SDK)


def should_adopt(notice: Speaking, current: Dialect | None) -> bool:
    """A dialect that was chosen, or recognised by name, is never given up for a guess."""
    return current is None or (notice.guessed and current is NUMBERED and notice.dialect.prefix is not None)
