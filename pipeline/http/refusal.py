"""A response that is not the stream, as an error."""

import asyncio
import contextlib
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any

import aiohttp

from ssepipe.operators import json_text
from ssepipe.operators.errors import Refused
from ssepipe.operators.limits import Limits

_CODE = re.compile(r"[\w.:-]{1,80}", re.ASCII)
_BODY_WAIT = 5  # seconds; the status already says most of it


async def read_refusal(response: aiohttp.ClientResponse, limits: Limits) -> Refused:
    body = bytearray()
    with contextlib.suppress(TimeoutError, aiohttp.ClientError, RuntimeError):
        async with asyncio.timeout(_BODY_WAIT):
            while piece := await response.content.read(limits.error_body - len(body)):
                body += piece
    error = refusal(response.status, bytes(body))
    error.retry_after = _seconds(response.headers.get("Retry-After", "").strip())
    return error


def refusal(status: int, body: bytes) -> Refused:
    try:
        detail: Any = json_text.parse(body)
    except (ValueError, RecursionError):
        detail = body.decode("utf-8", "replace")
    what = "the key" if status in (401, 403) else "the request"
    cause = f"the service refused {what}: {responses.get(status, 'unknown status')}"
    error = Refused(cause, http_status=status, code=_code(detail))
    error.detail = detail
    return error


def _code(detail: Any) -> str | None:
    if not isinstance(detail, dict):
        return None
    inner = detail.get("error")
    code = detail.get("code") or (inner.get("code") or inner.get("type") if isinstance(inner, dict) else inner)
    return code if isinstance(code, str) and _CODE.fullmatch(code) else None


def _seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
