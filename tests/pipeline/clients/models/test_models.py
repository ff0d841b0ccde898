"""The four clients against the sample server."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.model_events import claims, sse
from support.raw_server import QUICK, RawServer, head, whole

import ssepipe
from ssepipe.testing import Cut, Eof, Expired, Hangup, Overlap, Refuse, Reset, Server

CLIENTS = [ssepipe.OpenAIChat, ssepipe.OpenAIResponses, ssepipe.Anthropic, ssepipe.Gemini]
RETRY = ssepipe.Retry(first_delay=0.01, max_delay=0.01)
VARIABLES = {
    ssepipe.OpenAIChat: "OPENAI_BASE_URL",
    ssepipe.OpenAIResponses: "OPENAI_BASE_URL",
    ssepipe.Anthropic: "ANTHROPIC_BASE_URL",
    ssepipe.Gemini: "GOOGLE_GEMINI_BASE_URL",
}


@pytest.fixture(params=CLIENTS, ids=lambda client: client.__name__)
def kind(request):
    return request.param


@pytest.fixture
def client(kind, sse_server):
    return kind("small", retry=QUICK)


def methods(server):
    return [request.method for request in server.requests]


async def test_an_answer(client, sse_server):
    result = await client.ask("Why?").result()
    meant = sse_server.answers[0]
    assert (result.text, claims(result)) == (meant.text, meant.citations)
    assert (result.usage.input_tokens, result.usage.output_tokens) == meant.usage
    assert (result.message_id, result.info.options["model"]) == (meant.id, "small")
    assert "[^1]" in result.to_markdown()


async def test_a_replay_names_the_model(client, tmp_path):
    await client.ask("Why?").into(tmp_path / "a.sse")
    assert (await ssepipe.replay(tmp_path / "a.sse").result()).model == "small"


async def test_iteration_gives_stock_chunks(client, sse_server):
    chunks = [chunk async for chunk in client.ask("Why?")]
    assert "".join(chunk.delta for chunk in chunks if chunk.type == "text-delta") == sse_server.answers[0].text
    assert {"start", "reasoning-delta", "source-url", "citation", "finish"} <= {chunk.type for chunk in chunks}


@pytest.mark.parametrize(("mark", "status"), [("length", "incomplete"), ("stop", "declined"), ("error", "failed")])
async def test_other_endings(client, sse_server, mark, status):
    result = await client.ask(f"Why? [{mark}]").result(check=False)
    assert (result.status, methods(sse_server)) == (status, ["POST"])


@pytest.mark.parametrize("fault", [Cut(), Eof(), Reset(), Hangup(), Refuse(500), Refuse(504)], ids=repr)
async def test_a_question_that_may_have_been_taken_is_not_sent_again(client, sse_server, fault):
    sse_server.faults = [fault]
    with pytest.raises(ssepipe.StreamError) as caught:
        await client.ask("Why?").result()
    assert methods(sse_server) == ["POST"]
    assert "".join(answer.text for answer in sse_server.answers).startswith(caught.value.partial.text)


async def test_a_cut_answer_is_asked_again_on_request(kind, sse_server):
    sse_server.faults = [Eof()]
    result = await kind("small", retry=ssepipe.Retry(ask_again=True, max_delay=0.01)).ask("Why?").result()
    assert (result.text, methods(sse_server)) == (sse_server.answers[1].text, ["POST", "POST"])


@pytest.mark.parametrize("status", [429, 503, 529])
async def test_a_refusal_that_was_not_taken_is_retried(client, sse_server, status):
    sse_server.faults = [Refuse(status)]
    assert (await client.ask("Why?").result()).text == sse_server.answers[0].text
    assert len(sse_server.answers) == 1


DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        (ssepipe.OpenAIChat, {"code": "insufficient_quota"}),
        (ssepipe.OpenAIResponses, {"type": "insufficient_quota", "code": "credit_balance_exhausted"}),
        (ssepipe.Anthropic, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
        (ssepipe.Gemini, {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [DAILY]}),
    ],
)
async def test_an_exhausted_quota_is_not_retried(kind, error):
    with RawServer(whole(json.dumps({"error": error}).encode(), 429)) as server, pytest.raises(ssepipe.Refused):
        await kind("small", base_url=server.url, retry=QUICK).ask("Why?").result()
    assert len(server.requests) == 1


async def test_a_batch_stops_at_an_exhausted_quota():
    reply = whole(b'{"error": {"code": "insufficient_quota"}}', 429)
    with RawServer(reply) as server, pytest.raises(ssepipe.Refused, match="insufficient_quota"):
        client = ssepipe.OpenAIChat("small", base_url=server.url, retry=RETRY)
        await client.ask_many([f"Why {number}?" for number in range(30)], concurrency=1)
    assert len({request.body for request in server.requests}) == len(server.requests) == 10


@pytest.mark.parametrize("status", [429, 503])
async def test_a_refusal_that_says_not_to_retry_is_not_retried(status):
    with RawServer(whole(b"{}", status, x_should_retry="false")) as server:
        client = ssepipe.Anthropic("small", base_url=server.url, retry=QUICK)
        await client.ask("Why?").result(check=False)
        await client.ask_many(["Why?"])
    assert len(server.requests) == 2


async def test_a_delay_in_the_body_is_honoured():
    body = json.dumps({"error": {"details": [{"violations": []}, {"retryDelay": "4000.5s"}]}}).encode()
    with RawServer(whole(body, 429)) as server, pytest.raises(ssepipe.LimitExceeded, match="a wait of 4,000 s"):
        await ssepipe.Gemini("small", base_url=server.url, retry=QUICK).ask("Why?").result()


def tool_result(kind, call):
    return {
        ssepipe.OpenAIChat: {"role": "tool", "tool_call_id": call.id, "content": "42"},
        ssepipe.OpenAIResponses: {"type": "function_call_output", "call_id": call.id, "output": "42"},
        ssepipe.Anthropic: {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id}]},
        ssepipe.Gemini: {"role": "user", "parts": [{"functionResponse": {"name": call.name, "response": {}}}]},
    }[kind]


async def test_a_turn_goes_back_with_a_tools_result(client, sse_server):
    first = await client.ask("Look it up [tool]").result()
    history = [*client.follow_up_options(first, {})["history"], tool_result(type(client), first.tool_calls[0])]
    second = await client.ask(history=history).result()
    assert (first.finish_reason, second.finish_reason) == ("tool-calls", "stop")
    assert sse_server.requests[1].conversation == history


@pytest.mark.parametrize("name", ["answers.sqlite", "answer.sse"])
async def test_what_is_stored_gives_the_same_result_and_turn(client, tmp_path, name):
    result = await client.ask("Why?", key="q").into(tmp_path / name)
    stored = ssepipe.replay(tmp_path / name) if name.endswith(".sse") else client.ask("Why?", key="q")
    again = await (stored.result() if name.endswith(".sse") else stored.into(tmp_path / name))
    assert (again, client.turn(again)) == (result, client.turn(result))


async def test_replay_recognises_the_protocol(client, sse_server):
    stream = client.ask("Why?", keep_chunks=True)
    result = await stream.result()
    body = "".join(f"data: {entry.payload}\n\n" for entry in result.log if entry.type != "[DONE]")
    replayed = await ssepipe.replay(io.BytesIO(body.encode())).result()
    assert (replayed.info.dialect, replayed.text) == (client.dialect.name, result.text)


async def test_a_batch_tells_models_and_ports_apart(kind, sse_server, tmp_path):
    async def ask(model, server):
        client = kind(model, server.api_key, server.env[VARIABLES[kind]])
        (result,) = await client.ask_many(["Why?"], into=tmp_path / "b.sqlite", progress=False)
        assert result.status == "completed"

    async with Server() as other:
        for model, server in [("small", sse_server), ("large", sse_server), ("small", other)] * 2:
            await ask(model, server)
    assert (len(sse_server.requests), len(other.requests)) == (2, 1)


async def test_the_body_stays_in_the_vendors_form(sse_server):
    client = ssepipe.OpenAIChat("small", body={"temperature": 1, "seed": 2})
    history = [{"role": "system", "content": "Be brief."}]
    stream = client.ask("Why?", history=history, body={"temperature": 0, "stream_options": None})
    history[0]["content"] = "Changed too late."
    await stream.result()
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    sent = {"model": "small", "stream": True, "temperature": 0, "seed": 2, "messages": messages}
    assert sse_server.requests[0].json == sent


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"history": "Hi"},
        *({"question": "Why?", "body": b} for b in ({"stream": False}, {"messages": []}, {"a": {1}})),
    ],
)
def test_a_wrong_call_is_refused(sse_server, arguments):
    with pytest.raises(ssepipe.UsageError):
        ssepipe.OpenAIChat("small").ask(**arguments)


async def test_the_environments_key_does_not_go_to_another_server(kind, sse_server):
    with RawServer(whole(b"{}", 401)) as server:
        await kind("small", base_url=server.url).ask("Why?").result(check=False)
        await kind("small", "given-key", server.url).ask("Why?").result(check=False)
    assert sse_server.api_key.encode() not in server.requests[0].raw
    assert b"given-key" in server.requests[1].raw


async def test_the_environments_key_goes_to_the_environments_url(kind, sse_server):
    assert (await kind("small", base_url=sse_server.env[VARIABLES[kind]]).ask("Why?").result()).text


def test_the_vendors_own_host_needs_a_key(kind, sse_server, monkeypatch):
    for name in sse_server.env:
        monkeypatch.delenv(name)
    with pytest.raises(ssepipe.UsageError, match="_API_KEY"):
        kind("small")


@pytest.mark.parametrize(
    ("base", "model", "target"),
    [
        ("", "models/small", "/v1beta/models/small:streamGenerateContent?alt=sse"),
        ("/v1/", "small", "/v1/models/small:streamGenerateContent?alt=sse"),
        ("/v1/team/google", "small", "/v1/team/google/v1beta/models/small:streamGenerateContent?alt=sse"),
        (
            "/v1/publishers/google/",
            "a/../b?",
            "/v1/publishers/google/models/a%2F..%2Fb%3F:streamGenerateContent?alt=sse",
        ),
    ],
)
async def test_geminis_url(base, model, target):
    with RawServer(whole(b"{}", 404)) as server:
        await ssepipe.Gemini(model, base_url=server.url + base).ask("Why?").result(check=False)
    assert server.requests[0].target == target


@pytest.mark.parametrize(("chosen", "version"), [("v1alpha", "v1alpha"), ("beta", "v1beta")])
async def test_geminis_version_comes_from_the_sdks_variable(chosen, version, monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_API_VERSION", chosen)
    with RawServer(whole(b"{}", 404)) as server:
        await ssepipe.Gemini("small", base_url=server.url).ask("Why?").result(check=False)
    assert server.requests[0].target.startswith(f"/{version}/models/")


@pytest.mark.parametrize(
    ("variable", "headers", "sent"),
    [
        ("ANTHROPIC_API_KEY", {}, ("Bearer secret", "secret")),
        ("ANTHROPIC_AUTH_TOKEN", {}, ("Bearer secret", None)),
        ("ANTHROPIC_API_KEY", {"X-Api-Key": "other"}, (None, "other")),
    ],
)
async def test_anthropics_key_goes_where_its_sdk_puts_it(variable, headers, sent, monkeypatch):
    with RawServer(whole(b"{}", 404)) as server:
        monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv(variable, "secret")
        await ssepipe.Anthropic("small").ask("Why?", headers=headers).result(check=False)
    assert (server.requests[0].headers["Authorization"], server.requests[0].headers["x-api-key"]) == sent


@pytest.mark.parametrize(("google", "sent"), [("first", "first"), ("", "second")])
async def test_geminis_key_comes_from_either_variable(google, sent, monkeypatch):
    with RawServer(whole(b"{}", 404)) as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        monkeypatch.setenv("GOOGLE_API_KEY", google)
        monkeypatch.setenv("GEMINI_API_KEY", "second")
        await ssepipe.Gemini("small").ask("Why?").result(check=False)
    assert server.requests[0].headers["x-goog-api-key"] == sent


async def test_openais_project_goes_only_with_the_environments_key(sse_server, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_1")
    await ssepipe.OpenAIChat("small").ask("Why?").result()
    await ssepipe.OpenAIChat("small", sse_server.api_key).ask("Why?").result()
    assert [request.headers.get("openai-project") for request in sse_server.requests] == ["proj_1", None]


@pytest.fixture
def background(sse_server):
    return ssepipe.OpenAIResponses("small", background=True, retry=RETRY)


async def test_a_background_response_resumes_by_sequence_number(background, sse_server):
    sse_server.faults = [Cut(frames=9), Overlap()]
    result = await background.ask("Why?").result()
    assert (result.text, claims(result)) == (sse_server.answers[0].text, sse_server.answers[0].citations)
    assert sse_server.requests[1].query == {"stream": "true", "starting_after": "8"}


@settings(max_examples=30)
@given(st.floats(0.1, 0.99), st.sampled_from([[], [Expired()], [Eof(0.5), Expired()], [Expired(), Cut(0.5)]]))
async def test_a_background_response_is_whole_wherever_it_is_cut(share, later):
    async with Server(faults=[Cut(share), *later]) as server:
        client = ssepipe.OpenAIResponses("small", server.api_key, server.openai_url, background=True, retry=RETRY)
        result = await client.ask("Why?").result()
    meant = server.answers[0]
    assert (result.text, claims(result), result.usage.output_tokens) == (meant.text, meant.citations, meant.usage[1])
    assert methods(server).count("POST") == 1


async def test_a_response_that_is_still_running_is_polled(background, sse_server):
    sse_server.faults, sse_server.finish_after = [Cut(), Expired()], 3600
    stream = background.ask("Why?")
    stream.notices.subscribe(lambda _: len(sse_server.requests) > 14 and sse_server.finish())
    assert (await stream.result()).text == sse_server.answers[0].text
    assert len(sse_server.requests) > 14


async def test_a_response_whose_stream_stays_empty_is_fetched():
    message = {"type": "message", "content": [{"type": "output_text", "text": "Because."}]}
    finished = json.dumps({"id": "r1", "object": "response", "status": "completed", "output": [message]}).encode()
    opening = whole(sse({"type": "response.created", "sequence_number": 0, "response": {"id": "r1"}}))
    replies = iter([opening, whole(b""), whole(b""), whole(finished, Content_Type="application/json")])
    with RawServer(lambda exchange: next(replies)) as server:
        client = ssepipe.OpenAIResponses("small", base_url=server.url, background=True, retry=RETRY)
        assert (await client.ask("Why?").result()).text == "Because."
    assert [request.target for request in server.requests[3:]] == ["/responses/r1"]


async def test_a_response_that_is_gone_is_incomplete(background, sse_server):
    sse_server.faults = [Cut(), Expired(), Refuse(404)]
    result = await background.ask("Why?").result(check=False)
    assert (result.status, len(sse_server.requests)) == ("incomplete", 3)


@pytest.mark.parametrize("later", [[], [Expired()]])
async def test_a_new_client_resumes_from_a_store(background, sse_server, tmp_path, later):
    sse_server.faults = [Cut(), *later]
    hasty = ssepipe.OpenAIResponses("small", background=True, retry=ssepipe.Retry(attempts=0))
    assert (await hasty.ask("Why?", key="q").into(tmp_path / "a.sqlite", check=False)).status == "incomplete"
    result = await background.ask("Why?", key="q").into(tmp_path / "a.sqlite")
    assert (result.text, methods(sse_server).count("POST")) == (sse_server.answers[0].text, 1)
    assert ssepipe.load(tmp_path / "a.sqlite", "q") == result


@pytest.mark.parametrize("faults", [[], [Cut()], [Expired()]])
async def test_attach(background, sse_server, faults):
    first = await background.ask("Why?").result()
    sse_server.faults = faults
    assert (await background.attach(first.message_id).result()).text == first.text


async def test_cancel(background, sse_server):
    sse_server.faults, sse_server.finish_after = [Cut(), Refuse(401)], 3600
    partial = await background.ask("Why?").result(check=False)
    await background.cancel(partial.message_id)
    assert (await background.attach(partial.message_id).result(check=False)).status == "cancelled"


@pytest.mark.parametrize(("limit", "status"), [(3, "incomplete"), (4, "completed")])
async def test_a_server_that_calls_a_cut_answer_completed(limit, status, tmp_path):
    message = {"type": "message", "content": [{"type": "output_text", "text": "Do not exceed"}]}
    response = {"status": "completed", "output": [message], "usage": {"output_tokens": 3}}
    body = sse({"type": "response.created", "response": {}}, {"type": "response.completed", "response": response})
    with RawServer(whole(body)) as server:
        stream = ssepipe.OpenAIResponses("small", base_url=server.url).ask("Dose?", body={"max_output_tokens": limit})
        assert (await stream.into(tmp_path / "a.sse", check=False)).status == status
    assert (await ssepipe.replay(tmp_path / "a.sse").result(check=False)).status == status


async def test_an_error_does_not_repeat_the_conversation():
    with RawServer(whole(sse({"error": {"message": "Cannot read 'Ms Smith has gout'"}}))) as server:
        client = ssepipe.OpenAIChat("small", base_url=server.url)
        result = await client.ask(history=[{"role": "user", "content": "Ms Smith has gout"}]).result(check=False)
    assert "Cannot read '[hidden]'" in result.error


@pytest.mark.parametrize("kind", CLIENTS[:3])
async def test_a_connection_that_stays_open_after_the_last_event_is_not_waited_on(client, sse_server):
    result = await client.ask("Why?", keep_chunks=True).result()
    body = "".join(f"data: {entry.payload}\n\n" for entry in result.log).replace('"[DONE]"', "[DONE]")

    def reply(exchange):
        exchange.send(head() + body.encode())
        exchange.wait_for_close()

    with RawServer(reply) as server:
        lingering = type(client)("small", base_url=server.url, idle_timeout=None)
        assert (await lingering.ask("Why?").result()).text == result.text


async def test_the_key_may_be_a_function(kind, sse_server):
    assert (await kind("small", lambda: sse_server.api_key).ask("Why?").result()).text


async def test_a_rerun_does_not_pay_again_for_a_fallback_that_was_cut(client, sse_server, tmp_path):
    def run(**options):
        other = ssepipe.Anthropic("large")
        stream = client.ask("Why?", key="k", **options).catch(lambda *_: other.ask("Why?"))
        return stream.into(tmp_path / "a.sqlite", check=False)

    sse_server.faults = [Eof(), Eof()]
    first, second = await run(), await run()
    assert (second.status, second.text, len(sse_server.requests)) == ("incomplete", first.text, 2)
    assert (await run(again=True)).text == sse_server.answers[2].text
