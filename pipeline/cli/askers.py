"""Chooses the client that `ask` and `batch` ask with."""

import json
from typing import TYPE_CHECKING, Any

import typer

import ssepipe
from ssepipe.cli.options import refuse_given

if TYPE_CHECKING:
    from ssepipe.clients.base import ClientOptions

_MODEL_CLIENTS = {
    "openai": "OpenAIChat",
    "openai-chat": "OpenAIChat",
    "openai-responses": "OpenAIResponses",
    "anthropic": "Anthropic",
    "gemini": "Gemini",
}


def asker(
    connection: "ClientOptions",
    *,
    service: str | None,
    model: str | None,
    body: str | None,
    url: str | None,
    base_url: str | None,
    tools: list[str] | None,
    suggestions: bool,
    thread: str | None = None,
) -> tuple[Any, dict[str, Any]]:
    """The client, and what to ask each question with."""
    veras = {"thread": thread, "tool": tools, "suggestions": suggestions}
    if url is not None:
        refuse_given("with --url", service=service, model=model, base_url=base_url, **veras)
        return ssepipe.AiSdk(url, body=_fields(body), **connection), {}
    if service in (None, "vera"):
        refuse_given("with Vera: choose a --service", model=model, body=body)
        vera = ssepipe.Vera(base_url=base_url, **connection)
        return vera, {"thread_id": thread, "tools": tools, "suggestions": suggestions}
    if service not in _MODEL_CLIENTS:
        raise typer.TyperException(f"--service takes one of: vera, {', '.join(_MODEL_CLIENTS)}")
    if not model:
        raise typer.TyperException(f"--service {service} needs --model")
    refuse_given(f"with --service {service}", **veras)
    return getattr(ssepipe, _MODEL_CLIENTS[service])(model, base_url=base_url, body=_fields(body), **connection), {}


def _fields(body: str | None) -> dict[str, Any]:
    try:
        fields = json.loads("{}" if body is None else body)
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise typer.TyperException("""--body takes a JSON object, such as '{"temperature": 0}'""")
    return fields
