"""The client for Anthropic's Messages."""

from yarl import URL

from ssepipe.clients.model import ModelClient, from_environment
from ssepipe.http.key_source import ApiKey
from ssepipe.operators.dialects.anthropic import ANTHROPIC
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.request import join_path


class Anthropic(ModelClient):
    """Asks a model by Anthropic's Messages API, with a `max_tokens` of 4,096 unless `body` has another.

    The key defaults to ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN, and the address to ANTHROPIC_BASE_URL. `ModelClient`
    describes the arguments.
    """

    dialect = ANTHROPIC
    _VENDOR_URL = "https://api.anthropic.com"
    _URL_VARIABLE = "ANTHROPIC_BASE_URL"
    _KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    _HEADERS = (("anthropic-version", "2023-06-01"),)

    def _use_key(self, api_key: ApiKey, header: str, prefix: str = "") -> None:
        super()._use_key(api_key, header, prefix)
        # Anthropic's SDK sends a bearer token, but servers that were written for its older releases read only this.
        if isinstance(api_key, str) and api_key != from_environment("ANTHROPIC_AUTH_TOKEN"):
            super()._use_key(api_key, "x-api-key")

    def _endpoint(self, model: str) -> tuple[URL, Json]:
        version = () if self._base_url.name == "v1" else ("v1",)
        return join_path(self._base_url, *version, "messages"), {"model": model, "max_tokens": 4096, "stream": True}

    def _messages(self, rebuilt: Json) -> list[Json]:
        return [{"role": "assistant", **rebuilt}] if rebuilt else []
