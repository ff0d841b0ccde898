"""The client for Anthropic's Messages."""

from yarl import URL

from ssepipe.clients.model import ModelClient
from ssepipe.operators.dialects.anthropic import ANTHROPIC
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.request import join_path


class Anthropic(ModelClient):
    """Asks a model by Anthropic's Messages API, with a `max_tokens` of 4,096 unless `body` has another.

    The key and the address default to ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL. `ModelClient` describes the arguments.
    """

    dialect = ANTHROPIC
    _VENDOR_URL = "https://api.anthropic.com"
    _URL_VARIABLE = "ANTHROPIC_BASE_URL"
    _KEY_VARIABLES = ("ANTHROPIC_API_KEY",)
    _KEY_HEADER = ("x-api-key", "")
    _HEADERS = (("anthropic-version", "2023-06-01"),)

    def _endpoint(self, model: str) -> tuple[URL, Json]:
        version = () if self._base_url.name == "v1" else ("v1",)
        return join_path(self._base_url, *version, "messages"), {"model": model, "max_tokens": 4096, "stream": True}

    def _messages(self, rebuilt: Json) -> list[Json]:
        return [{"role": "assistant", **rebuilt}] if rebuilt else []
