"""The client for Google's Gemini."""

import re

from yarl import URL

from ssepipe.clients.model import ModelClient, from_environment
from ssepipe.operators.dialects.gemini import GEMINI
from ssepipe.operators.values.json_text import Json
from ssepipe.operators.values.request import join_path

# Vertex's addresses go on after the version. Elsewhere, one in the middle of the path is a gateway's own.
_VERSIONED = re.compile(r"/v\d+(?:(?:alpha|beta)\d*)?(?:(?:/.+)?/publishers/[^/]+)?/?\Z")


class Gemini(ModelClient):
    """Asks a model by the Gemini API, in the version that ends the base URL, else GOOGLE_GENAI_API_VERSION or v1beta.

    The key defaults to GOOGLE_API_KEY or GEMINI_API_KEY, and the address to GOOGLE_GEMINI_BASE_URL. `ModelClient`
    describes the arguments.
    """

    dialect = GEMINI
    _VENDOR_URL = "https://generativelanguage.googleapis.com"
    _URL_VARIABLE = "GOOGLE_GEMINI_BASE_URL"
    _KEY_VARIABLES = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    _KEY_HEADER = ("x-goog-api-key", "")
    _MESSAGES = "contents"

    def _endpoint(self, model: str) -> tuple[URL, Json]:
        chosen = from_environment("GOOGLE_GENAI_API_VERSION") or "beta"
        version = () if _VERSIONED.search(self._base_url.path) else ("v1beta" if chosen == "beta" else chosen,)
        name = model.split("/", 1) if model.startswith(("models/", "tunedModels/")) else ("models", model)
        url = join_path(self._base_url, *version, *name)
        url = url.with_path(f"{url.raw_path}:streamGenerateContent", encoded=True, keep_query=True)
        return url.update_query(alt="sse"), {}

    def _user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def _messages(self, rebuilt: Json) -> list[Json]:
        return [{"role": "model", **rebuilt}] if rebuilt else []
