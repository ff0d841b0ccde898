"""Tells a dialect by the structure of a stream, and never by what its answer says."""

from collections.abc import Mapping, Sequence
from typing import Any

from ssepipe.operators import dialects
from ssepipe.operators.dialects import Dialect


def recognise(headers: Mapping[str, str], chunks: Sequence[dict[str, Any]], *, numbered: bool) -> Dialect:
    """Chunk types are the surest sign, then headers, then the shapes of the chunks."""
    chunks = [chunk for chunk in chunks if isinstance(chunk.get("type"), str)]
    owners = set(map(dialects.owning, {chunk["type"] for chunk in chunks}))
    bundled = dialects.BUNDLED.values()
    candidates = (
        (dialect for dialect in bundled if dialect in owners),
        filter(None, [dialects.sending(headers)]),
        (dialect for dialect in bundled if dialect.recognises and dialect.recognises(chunks)),
    )
    stock = dialects.NUMBERED if numbered else dialects.AI_SDK
    return next((dialect for found in candidates for dialect in found), stock)
