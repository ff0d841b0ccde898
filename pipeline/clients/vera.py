"""The client for Vera's cited clinical answers."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import attrs

from ssepipe.clients.base import AskOptions, ClientOptions, key_setting
from ssepipe.clients.batching import AsksMany
from ssepipe.clients.vera_threads import Earlier, Threads, thread_of
from ssepipe.http.key_source import ApiKey
from ssepipe.operators.answer.result import Result
from ssepipe.operators.dialects.vera import VERA, json_body_as_events
from ssepipe.operators.dialects.vera.json_body import JSON
from ssepipe.operators.values.info import StreamInfo, fingerprint
from ssepipe.operators.values.request import Request, join_path
from ssepipe.stream.stream import Stream

BASE_URL = "https://www.verahealth.ai"


class Vera(AsksMany):
    """Asks Vera. The key and the address default to VERA_API_KEY and VERA_BASE_URL.

    `remembered_threads` is the number of threads whose sources are kept for follow-ups.

    Attributes:
        last_batch: The latest batch that has ended, however it did. After Ctrl-C, it holds what had finished.
        json_timeout: The silence, in seconds, that `stream=False` allows, in place of `idle_timeout`.
    """

    def __init__(
        self,
        api_key: ApiKey | None = None,
        base_url: str | None = None,
        *,
        json_timeout: float | None = 600,
        remembered_threads: int = 1000,
        **options: Unpack[ClientOptions],
    ) -> None:
        super().__init__(**options)
        self._use_key(key_setting(api_key, "VERA_API_KEY"), "x-api-key")
        self.json_timeout = json_timeout
        self._url = join_path(base_url or os.environ.get("VERA_BASE_URL") or BASE_URL, "api", "chat", "v3")
        self._threads = Threads(remembered_threads)

    def ask(
        self,
        question: str,
        *,
        thread_id: str | None = None,
        earlier: Earlier | None = None,
        tools: str | Iterable[str] | None = None,
        suggestions: bool = False,
        stream: bool = True,
        **options: Unpack[AskOptions],
    ) -> Stream:
        """Ask a question or, with `thread_id`, a follow-up.

        `earlier` hands over what another client got of the thread: its latest `Result`, or that one's sources.
        With `stream=False` the answer comes as one JSON body, and is read as the same chunks.
        """
        thread_id = thread_of(thread_id, earlier)
        body: dict[str, Any] = {"question": question}
        if thread_id is not None:
            body["thread_id"] = thread_id
        if tools is not None:
            body["tools"] = list(dict.fromkeys(re.findall(r"[^\s,;]+", tools) if isinstance(tools, str) else tools))
        if suggestions:
            body["suggestions"] = True
        # Taken before `stream` is set, which changes only how the answer travels.
        info = StreamInfo(question=question, fingerprint=fingerprint(_in_any_order(body)))
        request, source = Request("POST", self._url, json=body), None
        if not stream:
            request = attrs.evolve(request, json={**body, "stream": False}, accept=JSON)
            transport = attrs.evolve(self.transport, idle_timeout=self.json_timeout)
            source = transport.stream(self.authorised(request, options.get("headers"))).pipe(
                json_body_as_events(limits=transport.limits)
            )
        return self._threads.follow(
            thread_id, earlier, info, lambda info: self.open(request, VERA, info, source=source, **options)
        )

    def follow_up_options(self, result: Result, options: Mapping[str, Any]) -> dict[str, Any]:
        """The thread of `result`, with its sources."""
        return {"earlier": result}

    def attach(self, thread_id: str, *, earlier: Earlier | None = None, **options: Unpack[AskOptions]) -> Stream:
        """Read the answer that a thread is generating, from its beginning. It asks nothing."""
        request = Request("GET", join_path(self._url, "threads", thread_id, "stream"))
        info = StreamInfo(fingerprint=fingerprint({"attach": thread_id}))
        return self._threads.follow(
            thread_of(thread_id, earlier),
            earlier,
            info,
            lambda info: self.open(request, VERA, info, **options),
            asks=False,
        )


def _in_any_order(body: dict[str, Any]) -> dict[str, Any]:
    return {**body, "tools": sorted(body["tools"])} if "tools" in body else body
