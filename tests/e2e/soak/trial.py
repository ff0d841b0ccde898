"""One stream of the soak: what is asked, who consumes it, and what happens to them."""

import asyncio
import contextlib
import json
from functools import partial
from random import Random

import ssepipe
from ssepipe.testing import answer, novo, run, text

SERVICES = ["vera"] * 4 + ["vera-json", "vera-follow-up", "ai-sdk", "ai-sdk", "workflow", "novo", "novo", "novo-worker"]
MODELS = {
    "openai-chat": ssepipe.OpenAIChat,
    "openai-responses": partial(ssepipe.OpenAIResponses, background=True),
    "anthropic": ssepipe.Anthropic,
    "gemini": ssepipe.Gemini,
}
CONSUMERS = ["result", "result", "loop", "slow loop", "slow sink", "failing sink"]
_ENDINGS = [""] * 12 + ["[stop]", "[error]", "[abort]"]
_MODEL_ENDINGS = [""] * 12 + ["[stop]", "[error]", "[length]", "[tool]"]
_REASONS = ["stop", "stop", "length", "content-filter", "interrupted", "unknown", "other"]
_RETRY = ssepipe.Retry(attempts=40, first_delay=0.005, max_delay=0.05)
_IDLE = 1.0


class _Sink:
    linger = 0.002

    def __init__(self, random, fails):
        self._random = random
        self._fails_in = random.choice(["open", "write", "write", "flush", "close"]) if fails else None

    async def _step(self, name):
        await asyncio.sleep(self._random.uniform(0, 0.03))
        if name == self._fails_in:
            raise OSError("the disk is full")

    async def open(self, _):
        await self._step("open")

    async def write(self, _):
        await self._step("write")

    async def flush(self):
        await self._step("flush")

    async def close(self, _):
        await self._step("close")


class Trial:
    def __init__(self, name, server, stores):
        self.name, self.server = name, server
        self._random = random = Random(name)
        self.service, self.consumer = random.choice([*SERVICES, *MODELS]), random.choice(CONSUMERS)
        self.store = random.choice([None, *stores])
        self.interruption = random.choice([None] * 6 + ["cancel", "close"])
        endings = _MODEL_ENDINGS if self.service in MODELS else _ENDINGS if self.service == "vera" else [""]
        self.question = f"Question {name} {random.choice(endings)}?"
        self.run_id = f"run_sample_{name}"
        if random.random() < 0.2:
            troubled = server.transcript("run_troubled")
            scripts = json.dumps([troubled.chunks, {ref: worker.chunks for ref, worker in troubled.workers.items()}])
            scripts = scripts.replace("run_troubled", self.run_id).replace("thread_troubled", f"thread_sample_{name}")
            chunks, workers = json.loads(scripts)
            server.add_run(self.run_id, chunks, workers=workers)
        elif random.random() < 0.25:
            self._add_odd_script(random.choice(_REASONS))
        self.worker = min(server.transcript(self.run_id).workers) if self.service == "novo-worker" else None
        self.stream = None  # the latest
        self.earlier = None  # the answer that a follow-up follows
        self.seen = []  # by the loop, in the first reading
        self.results = []  # one for each reading
        self.errors = []

    def __repr__(self):
        kind = self.store and ("postgres" if "://" in self.store else self.store.rpartition(".")[2])
        return f"<Trial {self.name}: {self.service}, {self.consumer}, {self.interruption}, {kind}>"

    def _add_odd_script(self, reason):
        """Answers that end abnormally, name themselves twice or deliver a part twice."""
        part = text(*(f"{self.name}-{number} " for number in range(30)))
        if self.service == "ai-sdk":
            outer = {"type": "start", "messageId": f"outer-{self.name}"}
            self.server.add_answer([outer, *answer(part, reason=reason)], question=self.question)
        elif self.service == "workflow":
            self.server.add_answer(answer(part, part, reason=reason), question=self.question)
        elif self.service == "novo":
            *steps, terminal = run(part)
            turn = novo("step-terminal", status="completed", modelFinishReason=reason)
            self.server.add_run(self.run_id, [*steps, turn, terminal])

    async def prepare(self):
        """Called while the server still behaves."""
        if self.service == "vera-follow-up":
            self.earlier = await ssepipe.Vera(self.server.api_key, self.server.url).ask(f"Before {self.name}").result()

    async def run(self):
        self.stream = self._open()
        await self._read_with_mishaps(self.stream)
        if self.store:  # as a job that is started again would
            self.stream = self._open()
            await self._keep(self.stream, self.stream.into(self.store))

    def _open(self):
        server, options = self.server, {"retry": _RETRY, "idle_timeout": _IDLE}
        if self.service.startswith("vera"):
            vera = ssepipe.Vera(server.api_key, server.url, json_timeout=_IDLE, **options)
            return vera.ask(self.question, key=self.name, earlier=self.earlier, stream=self.service != "vera-json")
        if self.service in MODELS:
            url = server.openai_url if self.service.startswith("openai") else server.url
            client = MODELS[self.service]("sample", api_key=server.api_key, base_url=url, **options)
            return client.ask(self.question, key=self.name)
        if self.service == "ai-sdk":
            return ssepipe.AiSdk(server.chat_url, **options).ask(self.question, key=self.name)
        if self.service == "workflow":
            return ssepipe.Workflow(server.workflow_url, **options).ask(self.question, key=self.name)
        novo = ssepipe.Novo(server.api_key, server.url, **options)
        return novo.worker(self.run_id, self.worker) if self.worker else novo.run(self.run_id)

    async def _read_with_mishaps(self, stream):
        sinks = [self.store] if self.store else []
        if self.consumer.endswith("sink"):
            sinks.append(_Sink(self._random, fails=self.consumer == "failing sink"))
        tasks = [asyncio.create_task(self._keep(stream, stream.into(*sinks)))]
        if self.consumer.endswith("loop"):
            tasks.append(asyncio.create_task(self._iterate(stream)))
        if self.interruption:
            await asyncio.wait(tasks, timeout=10 ** self._random.uniform(-3, 0))
            if self.interruption == "close":
                await stream.aclose()
            else:
                for task in tasks:
                    task.cancel()
        for task in tasks:
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def _keep(self, stream, finishing):
        error = None
        try:
            await finishing
        except ssepipe.StreamError as raised:
            error = raised
        except asyncio.CancelledError as cancelled:
            error = cancelled
            await stream.aclose()
        self.results.append(stream.snapshot())
        self.errors.append(error)

    async def _iterate(self, stream):
        with contextlib.suppress(ssepipe.StreamError):
            async with contextlib.aclosing(aiter(stream)) as chunks:
                async for chunk in chunks:
                    self.seen.append(chunk)
                    if self.consumer == "slow loop" and self._random.random() < 0.1:
                        await asyncio.sleep(0.01)
