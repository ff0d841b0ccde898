"""A response that is not the stream, as an error."""

import asyncio
import contextlib
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError

from ssepipe.http.keys import hide_keys
from ssepipe.operators.values import json_text
from ssepipe.operators.values.errors import Refused
from ssepipe.operators.values.limits import LIMITS, Limits

_CODE = re.compile(r"[\w.:-]{1,80}", re.ASCII)
_BODY_WAIT = 2  # seconds; the status already says most of it


async def refusal_in(response: aiohttp.ClientResponse, accept: str, limits: Limits) -> Refused | None:
    """None if the response is the stream that was asked for."""
    status, sent = response.status, response.request_info
    if status >= 300 or status == 204:
        body = (await _start_of_body(response, limits.error_body)).decode("utf-8", "replace")
        error = refusal(status, hide_keys(body, sent).encode())
        error.retry_after = _seconds(response.headers.get("Retry-After", "").strip() or _retry_delay(error.detail))
        error.permanent = response.headers.get("X-Should-Retry") == "false"
        return error
    if response.content_type.lower() != accept:
        kind = hide_keys(response.headers.get("Content-Type", "no content type"), sent)[:100]
        return Refused(f"the service sent {kind} instead of {accept}", http_status=status)
    return None


async def _start_of_body(response: aiohttp.ClientResponse, size: int) -> bytearray:
    body = bytearray()
    with contextlib.suppress(TimeoutError, aiohttp.ClientError, HttpProcessingError, RuntimeError):
        async with asyncio.timeout(_BODY_WAIT):
            while piece := await response.content.read(size - len(body)):
                body += piece
    return body


def refusal(status: int, body: bytes) -> Refused:
    try:
        detail: Any = json_text.parse(body)
    except (ValueError, RecursionError):
        detail = body.decode("utf-8", "replace")
    what = "the key" if status in (401, 403) else "the request"
    cause = f"the service refused {what}: {responses.get(status, 'unknown status')}"
    error = Refused(cause, http_status=status, code=_code(detail))
    too_deep = json_text.is_deeper_than(detail, LIMITS.json_depth)  # it could be neither printed nor pickled
    error.detail = body.decode("utf-8", "replace") if too_deep else detail
    return error


def _code(detail: Any) -> str | None:
    if not isinstance(detail, dict):
        return None
    inner = detail.get("error")
    code = detail.get("code") or (inner.get("code") or inner.get("type") if isinstance(inner, dict) else inner)
    return code if isinstance(code, str) and _CODE.fullmatch(code) else None


def _retry_delay(detail: Any) -> str:
    """The seconds in a `RetryInfo`, which services that follow gRPC's error model send in place of the header."""
    match detail:
        case {"error": {"details": list(details)}}:
            delays = (each["retryDelay"] for each in details if isinstance(each, dict) and "retryDelay" in each)
            return str(next(delays, "")).removesuffix("s")
    return ""


def _seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
