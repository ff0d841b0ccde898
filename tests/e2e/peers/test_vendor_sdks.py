"""The SDKs of OpenAI, Anthropic and Google read the sample server."""

import json

import anthropic
import openai
import pytest
from e2e.peers.vendor_sdks import ERRORS, SDKS
from google import genai
from pydantic import TypeAdapter
from support.model_events import claims

import ssepipe
from ssepipe.testing import Eof, Expired, Overlap, Refuse, answer, cited, reasoning, text, tool
from ssepipe.testing.models import anthropic as anthropic_form
from ssepipe.testing.models import gemini, openai_chat, openai_responses
from ssepipe.testing.turn import read_turn

each_service = pytest.mark.parametrize("service", SDKS)
SCRIPT = answer(reasoning("H", "m."), cited("Größe 🌱.", "https://example.com/a"), " Next.", tool("f", {"a": "é"}))


@each_service
@pytest.mark.parametrize("question", ["Größe?", "[tool]", "[length]", "[stop]"])
def test_the_sdk_gets_what_the_server_meant(sse_server, service, question):
    read = SDKS[service](question)
    (meant,) = sse_server.answers
    assert (meant.service, meant.question) == (service, question)
    assert (read.text, read.citations, read.usage) == (meant.text, meant.citations, meant.usage)
    assert read.reasoning == "A short reply with two sources should answer this."
    assert read.calls == ([("search", {"query": "[tool]", "limit": 10})] if question == "[tool]" else [])
    assert len(read.citations) == (2 if question == "Größe?" else 0)


@each_service
def test_a_script_is_served_in_the_vendors_form(sse_server, service):
    sse_server.add_answer(SCRIPT)
    link = " ([example.com](https://example.com/a))" * (service == "openai-responses")
    expected = (
        f"Größe 🌱.{link} Next.",
        "Hm.",
        [("f", {"a": "é"})],
        [("Größe 🌱.", ["https://example.com/a"])],
        (12, 6),
    )
    assert SDKS[service]("Q") == expected


@pytest.mark.parametrize(
    "client", [ssepipe.OpenAIChat, ssepipe.OpenAIResponses, ssepipe.Anthropic, ssepipe.Gemini], ids=lambda c: c.__name__
)
async def test_our_client_gets_what_the_sdk_gets(sse_server, client):
    sse_server.add_answer(SCRIPT)
    theirs = SDKS[client.dialect.name]("Q")
    sse_server.add_answer(SCRIPT)
    ours = await client("m").ask("Q").result()
    assert (ours.text, claims(ours)) == (theirs.text, theirs.citations)
    assert [(call.name, call.input) for call in ours.tool_calls] == theirs.calls
    assert (ours.usage.input_tokens, ours.usage.output_tokens) == theirs.usage


def test_every_event_fits_the_sdks_types():
    """The SDKs do not validate what they stream."""
    turn = read_turn("id", SCRIPT)

    def payloads(frames):
        return [json.loads(frame[6:]) for frame in frames if b"[DONE]" not in frame]

    for model, events in [
        (openai.types.chat.ChatCompletionChunk, payloads(openai_chat.frames(turn, "m", with_usage=True))),
        (openai.types.responses.ResponseStreamEvent, openai_responses.events(turn, "m", background=True)),
        (anthropic.types.RawMessageStreamEvent, [e for e in anthropic_form.events(turn, "m") if e["type"] != "ping"]),
        (genai.types.GenerateContentResponse, payloads(gemini.frames(turn, "m"))),
    ]:
        assert len(TypeAdapter(list[model]).validate_python(events)) > 5


@each_service
def test_the_sdk_understands_errors(sse_server, service):
    with pytest.raises(ERRORS, match="The sample model failed"):
        SDKS[service]("[error]")
    sse_server.faults = Refuse(429)
    with pytest.raises(ERRORS, match=r"429.*Refused by the test server"):
        SDKS[service]("Q")
    sse_server.api_key = "another"
    with pytest.raises(ERRORS, match="401"):
        SDKS[service]("Q")
    assert len(sse_server.answers) == 1


def test_a_tool_result_gets_text(sse_server):
    question = {"role": "user", "content": "[tool]"}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": "3"}]}
    with anthropic.Anthropic() as client:
        with client.messages.stream(model="m", max_tokens=9, messages=[question]) as stream:
            call = {"role": "assistant", "content": stream.get_final_message().content}
        with client.messages.stream(model="m", max_tokens=9, messages=[question, call, result]) as stream:
            assert stream.get_final_text().startswith("**Sample data.** This made-up reply answers: *[tool]*")


@pytest.fixture
def responses(sse_server):
    with openai.OpenAI(max_retries=0) as client:
        yield client.responses


def start(responses, background=True):
    return list(responses.create(model="m", input="Q", stream=True, background=background))


def test_a_background_response_is_resumed(sse_server, responses):
    sse_server.faults = [Eof(frames=9), None, Overlap(2)]
    head = start(responses)
    id = head[0].response.id
    events = head + list(responses.retrieve(id, stream=True, starting_after=head[-1].sequence_number))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].response.output_text == sse_server.transcript(id).text
    assert list(responses.retrieve(id, stream=True, starting_after=8)) == events[7:]


def test_an_expired_response_can_only_be_fetched(sse_server, responses):
    sse_server.faults, sse_server.finish_after = [Eof(frames=9), Expired()], 3600
    id = start(responses)[0].response.id
    for _ in range(2):
        with pytest.raises(openai.BadRequestError):
            responses.retrieve(id, stream=True, starting_after=8)
    assert (responses.retrieve(id).status, responses.retrieve(id).output) == ("in_progress", [])
    sse_server.finish()
    assert responses.cancel(id).status == "completed"
    assert responses.retrieve(id).output_text == sse_server.transcript(id).text


def test_only_a_background_response_is_resumed_or_cancelled(sse_server, responses):
    sse_server.faults, sse_server.finish_after = Eof(frames=9), 3600
    plain, background = (start(responses, mode)[0].response.id for mode in (False, True))
    with pytest.raises(openai.BadRequestError):
        responses.retrieve(plain, stream=True)
    with pytest.raises(openai.BadRequestError):
        responses.cancel(plain)
    assert responses.cancel(background).status == responses.retrieve(background).status == "cancelled"


CLIENTS = {
    "openai-chat": ssepipe.OpenAIChat,
    "openai-responses": ssepipe.OpenAIResponses,
    "anthropic": ssepipe.Anthropic,
    "gemini": ssepipe.Gemini,
}


@each_service
@pytest.mark.parametrize("question", ["Größe?", "[tool]", "[length]", "[stop]"])
async def test_we_get_what_the_sdk_gets(sse_server, service, question):
    theirs = SDKS[service](question)
    ours = await CLIENTS[service]("m").ask(question).result(check=False)
    assert (ours.text, ours.status) == (theirs.text, sse_server.answers[-1].status)
    assert [(call.name, call.input) for call in ours.tool_calls] == theirs.calls
    assert [(c.claim, [source.url for source in c.sources]) for c in ours.citations] == theirs.citations
    assert (ours.usage.input_tokens, ours.usage.output_tokens) == theirs.usage


@each_service
async def test_a_clean_cut_passes_unnoticed_in_the_sdk_and_raises_here(sse_server, service):
    sse_server.add_answer(answer(text("Do not exceed 4", "0 mg.")))
    sse_server.faults = Eof(frames={"openai-chat": 2, "openai-responses": 5, "anthropic": 4, "gemini": 1}[service])
    assert SDKS[service]("Dose?").text == "Do not exceed 4"
    with pytest.raises(ssepipe.Incomplete) as raised:
        await CLIENTS[service]("m").ask("Dose?").result()
    assert raised.value.partial.text == "Do not exceed 4"
