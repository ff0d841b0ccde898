"""Finds dialects by name, and recognises them in a stream. Each is imported on first use."""

import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from ssepipe.operators.protocol.dialect import Dialect
from ssepipe.operators.values.errors import UsageError

STOCK, STOCK_WITH_IDS = "ai-sdk", "ai-sdk-numbered"
# Where two would recognise a stream, the earlier one wins.
_BUNDLED = {
    STOCK: "ai_sdk:AI_SDK",
    STOCK_WITH_IDS: "ai_sdk:NUMBERED",
    "workflow": "workflow:WORKFLOW",
    "vera": "vera:VERA",
    "novo-worker": "novo:NOVO_WORKER",
    "novo": "novo:NOVO",
    "openai-chat": "openai_chat:OPENAI_CHAT",
    "openai-responses": "openai_responses:OPENAI_RESPONSES",
    "anthropic": "anthropic:ANTHROPIC",
    "gemini": "gemini:GEMINI",
}


@cache
def bundled(name: str) -> Dialect:
    dialect: Dialect = pkgutil.resolve_name(f"ssepipe.operators.dialects.{_BUNDLED[name]}")
    return dialect


def is_bundled(dialect: Dialect) -> bool:
    """Whether it is one of ours, rather than a variant with the same name."""
    return dialect.name in _BUNDLED and bundled(dialect.name) is dialect


def named(dialect: Dialect | str | None) -> Dialect | None:
    """The dialect of that name, bundled or installed. Anything but a name is returned as it is."""
    if not isinstance(dialect, str):
        return dialect
    if dialect in _BUNDLED:
        return bundled(dialect)
    from importlib.metadata import entry_points  # slow to import, and rarely needed

    installed = entry_points(group="ssepipe.dialects")
    if dialect not in installed.names:
        names = ", ".join(sorted({*_BUNDLED, *installed.names}))
        raise UsageError(f"there is no dialect {dialect!r}: choose from {names}, or pass your own as dialect=")
    found: Dialect = installed[dialect].load()
    return found


def recognise(
    headers: Mapping[str, str], sample: Sequence[dict[str, Any]], first_id: bytes | None = None
) -> Dialect | None:
    """The dialect that a response's headers and the JSON objects of some of its events show, if any.

    It goes by the stream's structure, and never by what the answer says.
    """
    has_own_ids = bool(first_id and not first_id.isdigit())  # as a relay gives to the chunks that it passes on
    return next((d for d in _signs(headers, sample) if not (has_own_ids and d.needs_integer_ids)), None)


def stock(*, with_ids: bool) -> Dialect:
    """The dialect to assume where none is recognised. It promises nothing about the ids."""
    return bundled(STOCK_WITH_IDS if with_ids else STOCK)


def _signs(headers: Mapping[str, str], sample: Sequence[dict[str, Any]]) -> Iterator[Dialect]:
    """Chunk types are the surest sign, then headers, then the shapes of the events."""
    dialects = [bundled(name) for name in _BUNDLED]
    types = {kind for event in sample if isinstance(kind := event.get("type"), str)}
    yield from (d for d in dialects if d.prefix and any(kind.startswith(d.prefix) for kind in types))
    senders = [d for d in dialects if any(name in headers for name in d.own_headers)]
    yield from senders if len(senders) == 1 else ()
    yield from (d for d in dialects if d.recognises and sample and d.recognises(sample))
