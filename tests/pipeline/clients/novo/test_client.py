import attrs
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer
from support.novo_frames import END, META, OPEN, data, delta, wire

import ssepipe
from ssepipe import novo
from ssepipe.operators.dialects import NOVO
from ssepipe.testing import Eof, Lifetime, Overlap, Quiet, Stall, run, text, worker

SCRIPT = [META, OPEN, delta("ab"), delta("c"), END]


async def test_ids_arrive_with_the_headers(server, client):
    server.add_run("run_1", SCRIPT)
    server.faults = [Stall(0)]
    ids = await client.run("run_1").connected()
    assert (ids.run_id, ids.thread_id, ids.agent_id, ids.protocol_version) == ("run_1", "thread_1", "agent_sample", "2")
    assert ids.request_id.startswith("req_")
    (request,) = server.requests
    assert (request.method, request.path) == ("GET", "/v1/runs/run_1/stream")
    assert request.headers["Authorization"] == f"Bearer {server.api_key}"
    assert request.headers["Accept"] == "text/event-stream"


async def test_only_the_terminal_chunk_ends_a_run(server, client):
    server.add_run("run_1", SCRIPT, cursors=[0, 1, 5, 9, 2**53])
    server.faults = [Lifetime(frames=1), Eof(frames=2), (Overlap(2), Quiet(frames=1, seconds=0.02))]
    stream = client.run("run_1")
    assert [chunk.cursor async for chunk in stream] == [0, 1, 5, 9, 2**53]
    assert [request.headers.get("Last-Event-Id") for request in server.requests] == [None, "0", "5"]
    assert (await stream.result()).run.ended


async def test_attach_after_a_cursor(server, client):
    server.add_run("run_1", SCRIPT)
    stream = client.run("run_1", after=0)
    assert [chunk.cursor async for chunk in stream] == [1, 2, 3, 4]
    assert server.requests[0].headers["Last-Event-Id"] == "0"
    assert (await stream.result(check=False)).status == "incomplete"


@pytest.mark.parametrize("after", ["3", -1, True])
async def test_a_cursor_is_an_integer(client, after):
    with pytest.raises(ssepipe.UsageError, match="after="):
        client.run("run_1", after=after)


async def test_closing_sends_nothing_and_the_run_can_be_read_again(server, client):
    server.add_run("run_1", SCRIPT)
    server.faults = [Stall(frames=2)]
    stream = client.run("run_1")
    await stream.connected()
    await stream.aclose()
    await server.until_idle()
    assert (await client.run("run_1").result()).text == "abc"
    assert [request.method for request in server.requests] == ["GET", "GET"]


@pytest.mark.parametrize(
    ("terminal", "kind", "code"),
    [
        ({"status": "failed", "terminalReason": "budget_exceeded"}, ssepipe.Failed, "budget_exceeded"),
        ({"status": "cancelled", "terminalReason": "interaction_timeout"}, ssepipe.Cancelled, "interaction_timeout"),
        ({"status": "failed", "error": {"type": "model", "code": "down", "message": "No."}}, ssepipe.Failed, "down"),
    ],
)
async def test_a_run_that_ends_badly_says_why(server, client, terminal, kind, code):
    server.add_run("run_1", run("So far", **terminal))
    with pytest.raises(kind) as raised:
        await client.run("run_1").result()
    partial = raised.value.partial
    assert (raised.value.code, partial.text) == (code, "So far")
    assert partial.run.terminal_reason == terminal.get("terminalReason")
    assert (partial.run.error and partial.run.error.raw) == terminal.get("error")


async def test_the_reference_survives_a_long_message(server, client):
    server.add_run("run_1", run(status="failed", error={"message": "x" * 900, "reference": "ref_7"}))
    with pytest.raises(ssepipe.Failed, match="ref_7"):
        await client.run("run_1").result()


async def test_the_samples_have_every_family(client):
    seen = set()
    for run_id in ("run_sample", "run_troubled"):
        results = await client.tree(run_id).into(lambda chunk: seen.add(type(chunk)), check=False)
        assert not [problem for result in results for problem in result.problems]
    assert len({cls.type for cls in seen if cls.__name__ in novo.__all__}) == 20


async def test_a_worker_has_its_own_stream(server, client):
    script = worker(text("a", "b"), END, "c")  # the run's terminal chunk does not end a worker
    server.add_run("run_1", SCRIPT, workers={"w1": script})
    server.faults = [Lifetime(frames=4)]
    result = await client.worker("run_1", "w1").result()
    assert (result.text, result.stream_id, result.info.parent_id) == ("abc", "run_1/w1", "run_1")
    assert (result.run.meta.worker_ref, result.run.meta.role, result.usage) == ("w1", "worker", None)
    assert [(request.path, request.headers.get("Last-Event-Id")) for request in server.requests] == [
        ("/v1/runs/run_1/workers/w1/stream", None),
        ("/v1/runs/run_1/workers/w1/stream", "3"),
    ]


async def test_the_worker_path_can_be_overridden(server):
    class Elsewhere(ssepipe.Novo):
        def worker_url(self, run_id, worker_ref):
            return self.base_url / "v1/runs" / f"{run_id}_{worker_ref}" / "stream"

    server.add_run("run_1", run(data("task", workerRef="w")))
    server.add_run("run_1_w", [data("worker-meta", rootRunId="run_1"), *worker("Found.")[1:]])
    assert (await Elsewhere(server.api_key, server.url).tree("run_1").results())[1].text == "Found."


async def test_the_reading_of_superseded_ids_can_be_overridden(server):
    class Restart(novo.ModelStepRestart):
        def superseded(self):
            return [("text", part_id) for part_id in self.data.raw["dropped"]]

    class Mine(ssepipe.Novo):
        dialect = attrs.evolve(NOVO, chunks=[Restart])

    pieces = [OPEN, delta("Draft."), data("model-step-restart", dropped=["txt-0"]), delta("Final.")]
    server.add_run("run_1", run(data("task", workerRef="w"), *pieces), workers={"w": worker(*pieces)})
    assert [result.text for result in await Mine(server.api_key, server.url).tree("run_1").results()] == ["Final."] * 2


@pytest.fixture
async def starter():
    """A service that starts a run on any POST, and ends that response early."""
    seen, frames = [], wire([data("run-meta"), delta("a"), delta("bc"), END]).splitlines(keepends=True)

    async def handle(request):
        sent = request.headers
        seen.append((request.method, request.path_qs, await request.text(), sent.get("Last-Event-Id")))
        assert sent["Authorization"] == "Bearer key"
        body = b"".join(frames[:6] if request.method == "POST" else frames[6:])
        headers = {} if "anonymous" in request.path else {"Novo-Run-Id": "run_9"}
        return web.Response(body=body, content_type="text/event-stream", headers=headers)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with LocalServer(app, host="127.0.0.1") as local:
        yield ssepipe.Novo("key", str(local.make_url("/gateway"))), seen


@pytest.mark.parametrize("path", ["/v1/start?x=1", "start?x=1"])
@pytest.mark.parametrize("own_request", [False, True])
async def test_your_own_request_is_sent_once(starter, path, own_request):
    client, seen = starter
    target = f"/gateway/{path.lstrip('/')}"
    request = ssepipe.Request("POST", f"{client.base_url.origin()}{target}", json={"a": 1})
    result = await (client.open(request) if own_request else client.post(path, {"a": 1})).result()
    assert (result.text, result.run_id) == ("abc", "run_9")
    assert seen == [("POST", target, '{"a":1}', None), ("GET", "/gateway/v1/runs/run_9/stream", "", "1")]


async def test_a_run_without_an_id_is_not_started_again(starter):
    client, seen = starter
    with pytest.raises(ssepipe.Incomplete) as raised:
        await client.post("/anonymous", {}).result()
    assert (raised.value.partial.text, len(seen)) == ("a", 1)


@pytest.mark.parametrize("path", ["{url}/v1/start", "/v1/../start"])
async def test_post_stays_under_the_base_url(server, client, path):
    with pytest.raises(ssepipe.UsageError):
        client.post(path.format(url=server.url), {})


async def test_a_start_that_was_unknown_can_be_fetched(server, client):
    rest = [data("step-terminal", stepNumber=0, perf={"turnStartedAt": 130}), END]
    server.add_run("run_1", [data("run-meta", status="queued", createdAt=0), *rest])
    state = (await client.run("run_1").result()).run
    server.add_run("run_1", [data("run-meta", status="completed", createdAt=0, startedAt=100), *rest])
    refreshed = await client.run("run_1").first()
    assert state.first_response[:2] == (None, None)
    assert novo.FirstResponse.of(refreshed.data, state.first_turn)[:2] == (100, 30)
