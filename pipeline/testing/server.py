"""The server: its life cycle, its routes and what it keeps for tests to look at."""

import asyncio
import contextlib
import hashlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Self

from aiohttp import web

from ssepipe.testing.answers import Answers
from ssepipe.testing.builders import Script
from ssepipe.testing.chat import Chat
from ssepipe.testing.delivery import Delivery, hang_up, plain_error_body, refusal
from ssepipe.testing.faults import BAD_KEY, PERMANENT, Fault, Hangup, Interruption, MaintenancePage, Refuse
from ssepipe.testing.models.endpoints import ERROR_BODIES, Models
from ssepipe.testing.random_faults import RandomFaults
from ssepipe.testing.reply import Reply
from ssepipe.testing.request import Request, Service
from ssepipe.testing.runs import Runs
from ssepipe.testing.transcript import Transcript
from ssepipe.testing.vera import Vera

RequestFaults = Fault | tuple[Fault, ...] | None
FaultPlan = float | Fault | Iterable[RequestFaults] | Callable[[Request], RequestFaults] | None
Endpoint = Callable[..., Reply | Refuse]

_HOST = "127.0.0.1"
_MAX_REQUEST_SIZE = 64 * 1024 * 1024  # a chat sends its whole history
_KEY_HEADERS = {
    "vera": ["x-api-key"],
    "novo": ["Authorization"],
    "openai-chat": ["Authorization"],
    "openai-responses": ["Authorization"],
    "anthropic": ["x-api-key", "Authorization"],
    "gemini": ["x-goog-api-key"],
}


class Server:
    """Vera, Novo, stock AI SDK, OpenAI, Anthropic and Gemini endpoints on 127.0.0.1.

    `async with` runs it on the current loop, and `with` on a thread of its own. Entering it again
    restarts it on the same port, with its threads and runs intact.

    `seed` decides random faults, the sample content and the ids.

    Attributes:
        faults: A list with an entry for each request in turn, one fault for every request, a function of the request,
            or a rate of random faults.
        pace: The time between frames, in seconds.
        port: The port that it listens on. 0 picks a free one.
        api_key: The key that it accepts.
        requests: Every request so far.
        open_streams: How many responses it is still writing.
    """

    def __init__(
        self,
        *,
        faults: FaultPlan = None,
        seed: int = 0,
        pace: float = 0,
        finish_after: float | None = None,
        port: int = 0,
        api_key: str = "sample-api-key",
    ) -> None:
        self.faults = faults
        self.pace = pace
        self.port = port
        self.api_key = api_key
        self.requests: list[Request] = []
        self.open_streams = 0
        self._seed = seed
        self._attempts: Counter[str] = Counter()
        self._answers = Answers(finish_after=finish_after)
        self._models = Models(self._answers, seed)
        self._vera = Vera(self._answers, seed)
        self._chat = Chat(self._answers, seed)
        self._runs = Runs(seed)
        self._runner: web.AppRunner | None = None

    @property
    def url(self) -> str:
        """The base URL for Vera, Novo, Anthropic and Gemini."""
        if not self.port:
            raise RuntimeError("The server has no port yet: enter it with `with` or `async with`.")
        return f"http://{_HOST}:{self.port}"

    @property
    def openai_url(self) -> str:
        """The base URL for OpenAI's Chat Completions and Responses."""
        return f"{self.url}/v1"

    @property
    def chat_url(self) -> str:
        """A stock AI SDK endpoint."""
        return f"{self.url}/api/chat"

    @property
    def workflow_url(self) -> str:
        """An AI SDK endpoint that resumes as Vercel's Workflow does."""
        return f"{self.url}/api/workflow"

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that point clients at this server."""
        return {
            "VERA_API_KEY": self.api_key,
            "VERA_BASE_URL": self.url,
            "NOVO_API_KEY": self.api_key,
            "NOVO_BASE_URL": self.url,
            "AI_SDK_URL": self.chat_url,
            "OPENAI_API_KEY": self.api_key,
            "OPENAI_BASE_URL": self.openai_url,
            "ANTHROPIC_API_KEY": self.api_key,
            "ANTHROPIC_BASE_URL": self.url,
            "GEMINI_API_KEY": self.api_key,
            "GOOGLE_API_KEY": self.api_key,  # Google's SDK prefers this one, so a real key must not stay in it
            "GOOGLE_GEMINI_BASE_URL": self.url,
        }

    @property
    def finish_after(self) -> float | None:
        """Seconds from a question until its answer finishes, whether or not anyone reads it.

        A finished Vera or stock answer is no longer replayed, though open connections get the rest. An answer also
        finishes once it has been written whole; with None, only then. A new value holds for later questions.
        """
        return self._answers.finish_after

    @finish_after.setter
    def finish_after(self, seconds: float | None) -> None:
        self._answers.finish_after = seconds

    def finish(self) -> None:
        """Let every answer under way finish now."""
        self._answers.finish_all()

    @property
    def faults(self) -> Callable[[Request], RequestFaults]:
        """The faults of the requests to come. Assign to it at any time."""
        return self._faults

    @faults.setter
    def faults(self, plan: FaultPlan) -> None:
        self._faults = _as_function(plan)

    @property
    def open_connections(self) -> int:
        """Open TCP connections, including those that a client keeps idle in its pool."""
        return len(self._connections())

    @property
    def answers(self) -> list[Transcript]:
        """Every question that was taken, in order, with its answer. Refused ones are not here."""
        return self._answers.given

    def transcript(self, id: str | None) -> Transcript:
        """What was meant to be sent for a run id or message id, or last of all in a thread or chat."""
        found = id and (self._answers.by_id.get(id) or self._runs.find(id))
        if not found:
            raise KeyError(f"no answer, thread or run has the id {id!r}")
        return found

    def add_answer(self, *scripts: Script, question: str | None = None) -> None:
        """Answer this question, or else every question, with these scripts in turn. The last one repeats."""
        self._answers.scripts[question] = list(scripts)

    def add_run(
        self,
        run_id: str,
        script: Script,
        *,
        workers: Mapping[str, Script] | None = None,
        cursors: Iterable[int] | None = None,
    ) -> Transcript:
        """Serve a Novo run, with its workers by ref. Its cursors count from 0 unless given."""
        return self._runs.add(run_id, script, workers or {}, cursors)

    async def until_idle(self, timeout: float = 5) -> None:
        """Wait until no response is under way; raise `TimeoutError` if a client still holds one."""
        async with asyncio.timeout(timeout):
            while self.open_streams:
                await asyncio.sleep(0.005)

    async def __aenter__(self) -> Self:
        if self._runner is not None:
            raise RuntimeError("The server is already running.")
        runner = web.AppRunner(self._application(), access_log=None, handler_cancellation=True)
        await runner.setup()
        site = web.TCPSite(runner, _HOST, self.port, backlog=4096)
        try:
            await site.start()
        except OSError:
            await runner.cleanup()
            raise
        self._runner, self.port = runner, site.port
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._runner is not None:
            await self._runner.cleanup()
            self._runner = None

    def __enter__(self) -> Self:
        started: Future[None] = Future()
        stop: Future[None] = Future()

        async def serve() -> None:
            async with contextlib.AsyncExitStack() as stack:
                try:
                    await stack.enter_async_context(self)
                except Exception as error:
                    started.set_exception(error)
                    return
                started.set_result(None)
                await asyncio.wrap_future(stop)

        thread = threading.Thread(target=lambda: asyncio.run(serve()), name="ssepipe.testing", daemon=True)
        thread.start()
        if error := started.exception():
            thread.join()
            raise error
        self._thread, self._stop = thread, stop
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    def _application(self) -> web.Application:
        routes: list[tuple[Service, str, str, Endpoint]] = [
            ("vera", "POST", "/api/chat/v3", self._vera.ask),
            ("vera", "GET", "/api/chat/v3/threads/{thread_id}/stream", self._vera.resume),
            ("novo", "GET", "/v1/runs/{run_id}/stream", self._runs.stream),
            ("novo", "GET", "/v1/runs/{run_id}/workers/{worker_ref}/stream", self._runs.stream),
            ("ai-sdk", "POST", "/api/chat", self._chat.ask),
            ("ai-sdk", "GET", "/api/chat/{chat_id}/stream", self._chat.resume),
            ("workflow", "POST", "/api/workflow", self._chat.start_workflow),
            ("workflow", "GET", "/api/workflow/{run_id}/stream", self._chat.resume_workflow),
            ("openai-chat", "POST", "/v1/chat/completions", self._models.chat),
            ("openai-responses", "POST", "/v1/responses", self._models.create_response),
            ("openai-responses", "GET", "/v1/responses/{id}", self._models.get_response),
            ("openai-responses", "POST", "/v1/responses/{id}/cancel", self._models.cancel_response),
            ("anthropic", "POST", "/v1/messages", self._models.messages),
            ("gemini", "POST", "/v1/models/{model}:streamGenerateContent", self._models.generate),
            ("gemini", "POST", "/v1beta/models/{model}:streamGenerateContent", self._models.generate),
        ]
        app = web.Application(client_max_size=_MAX_REQUEST_SIZE)
        for service, method, path, endpoint in routes:
            app.router.add_route(method, path, partial(self._handle, service, endpoint))
        app.on_shutdown.append(self._drop_connections)
        return app

    def _connections(self) -> list[web.RequestHandler]:
        return self._runner.server.connections if self._runner and self._runner.server else []

    async def _drop_connections(self, _: web.Application) -> None:
        for connection in self._connections():
            if connection.transport:
                connection.transport.abort()

    async def _handle(self, service: Service, endpoint: Endpoint, http: web.Request) -> web.StreamResponse:
        request = self._record(service, http, await http.read())
        if request.fault(MaintenancePage):
            request.status = 200
            return web.Response(text="<h1>Back soon</h1>", content_type="text/html")
        reply = self._refusal(request) or endpoint(request, **http.match_info)
        id_header = "x-vera-request-id" if service == "vera" else "X-Request-Id"
        headers = {id_header: f"req_{request.seed[:12]}"}
        self.open_streams += 1
        try:
            if request.fault(Hangup):
                await hang_up(http)
            if isinstance(reply, Refuse):
                request.status = reply.status
                return refusal(reply, headers, ERROR_BODIES.get(service, plain_error_body))
            request.status = 200
            reply.headers.update(headers)
            interruptions = [fault for fault in request.faults if isinstance(fault, Interruption)]
            return await Delivery(http, reply, self.pace).send(interruptions)
        finally:
            self.open_streams -= 1

    def _record(self, service: Service, http: web.Request, body: bytes) -> Request:
        request = Request(service, http.method, http.path, dict(http.query), http.headers, _json_object(body))
        subject = ascii((request.path, request.question, request.json.get("thread_id")))
        request.attempt = self._attempts[subject]
        self._attempts[subject] += 1
        request.seed = hashlib.sha256(f"{self._seed}:{subject}:{request.attempt}".encode()).hexdigest()
        faults = self._faults(request) or ()
        request.faults = (faults,) if isinstance(faults, Fault) else faults
        self.requests.append(request)
        return request

    def _refusal(self, request: Request) -> Refuse | None:
        names = _KEY_HEADERS.get(request.service, [])
        right = {name: f"Bearer {self.api_key}" if name == "Authorization" else self.api_key for name in names}
        if right and all(request.headers.get(name) != value for name, value in right.items()):
            return BAD_KEY
        fault = request.fault(Refuse)
        return None if request.wants_replay and fault in PERMANENT else fault  # the saved answer must note those


def _as_function(plan: FaultPlan) -> Callable[[Request], RequestFaults]:
    if plan is None or isinstance(plan, Fault):
        return lambda _: plan
    if isinstance(plan, int | float):
        return RandomFaults(plan)
    if callable(plan):
        return plan
    in_turn = iter(plan)
    return lambda _: next(in_turn, None)


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        value = json.loads(body)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
