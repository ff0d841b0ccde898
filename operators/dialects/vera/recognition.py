"""Tells Vera's chunks from a stock endpoint's, for captures that were saved without headers."""

import re
from collections.abc import Sequence

from ssepipe.operators.chunks.base import typed
from ssepipe.operators.values.json_text import Json

_CALL_ID = re.compile(r"(?:stop|medcalc|patientHandout|priorAuth)-\d+")
_TEXT_ID = re.compile(r"text-[1-9]\d*")
_CODE = re.compile(r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|`[^`\n]*`", re.DOTALL)
_TAG = re.compile(r"""<(?:cite|calculator) index=["']?\d|</(?:guideline|drug)>""")
_NEVER_SENT = ("reasoning-", "tool-", "source-", "file", "message-metadata")


def is_vera(chunks: Sequence[Json]) -> bool:
    chunks = [chunk for chunk in chunks if isinstance(chunk.get("type"), str)]
    return any(map(_is_veras_own, chunks)) or _is_marked_up_answer(chunks)


def _is_veras_own(chunk: Json) -> bool:
    data = typed(chunk.get("data"), dict) or {}
    match chunk["type"], data:
        case "data-sources", {"sources": [{"sourceId": int()}, *_]}:
            return True
        case "data-suggestions", {"question_1": _}:
            return True
        case "tool-input-available", _:
            return bool(_CALL_ID.fullmatch(str(chunk.get("toolCallId"))))
    return False


def _is_marked_up_answer(chunks: Sequence[Json]) -> bool:
    """A follow-up, or an answer cut before its sources. Anyone can write the tags, so all else must fit too."""
    deltas = [chunk for chunk in chunks if chunk["type"] == "text-delta"]
    return (
        any(chunk["type"] == "start-step" for chunk in chunks)
        and not any(chunk["type"].startswith(_NEVER_SENT) or "providerMetadata" in chunk for chunk in chunks)
        and all(_TEXT_ID.fullmatch(str(delta.get("id"))) for delta in deltas)
        and bool(_TAG.search(_CODE.sub("", "".join(str(delta.get("delta")) for delta in deltas))))
    )
