"""`stream=False`."""

import json

import pytest

import ssepipe
from ssepipe.testing import AnotherAnswer, Cut, Eof, Refuse, Stall, answer, cite, paper, sources

FIELDS = "status text citations sources passages cards documents suggestions tool_calls invented_count problems"
HANDOUT = {"title": "Guide", "content": "Rest."}


def body(**fields):
    return json.dumps({"answer": "", "references": [], "tool_outputs": [], **fields}).encode()


async def test_body(ask_for_body):
    result = await ask_for_body(
        body(
            answer=f"One gram {cite('for adults', 5)}. \ud83c\udf31",
            references=[paper(5), {"sourceId": 7, "kind": "drug", "title": "Examplecillin"}],
            suggestions={"question_1": "A?", "question_2": "B?", "question_3": "C?"},
            thread_id="t1",
            message_id="m1",
        )
    ).result()
    assert (result.text, result.suggestions) == ("One gram for adults. 🌱", ["A?", "B?", "C?"])
    assert [(c.claim, c.sources) for c in result.citations] == [("for adults", result.sources[:1])]
    assert [type(source) for source in result.sources] == [ssepipe.Paper, ssepipe.Drug]
    assert (result.thread_id, result.message_id, result.request_id) == ("t1", "m1", "r1")


@pytest.mark.parametrize(
    ("question", "tools"),
    [
        ("Dose? [invented]", None),
        ("Risk?", "medcalc"),
        ("Risk? [no output]", "medcalc"),
        ("Guide?", ["patientHandout", "priorAuth"]),
        ("[stop]", None),
    ],
)
async def test_both_ways_give_the_same_answer(vera, question, tools):
    streamed, collected = [
        await vera.ask(question, tools=tools, suggestions=True, stream=stream).result() for stream in (True, False)
    ]
    for field in FIELDS.split():
        assert getattr(collected, field) == getattr(streamed, field), field


@pytest.mark.parametrize(
    "entry",
    [
        {"toolName": "patientHandout", "input": HANDOUT},
        {"toolCallId": "patientHandout-1", "output": HANDOUT},
        {"tool": "patientHandout", "output": HANDOUT},
        {"tool_name": "patientHandout", **HANDOUT},
    ],
)
async def test_shapes_of_a_tool_output(ask_for_body, entry):
    result = await ask_for_body(body(answer=None, tool_outputs=[entry])).result()
    assert [(d.kind, d.title, d.content) for d in result.documents] == [("patientHandout", "Guide", "Rest.")]


async def test_a_tool_output_without_a_name_is_kept(ask_for_body):
    result = await ask_for_body(body(answer="Rest.", tool_outputs=[{"a": 1}, 2])).result()
    assert [(call.id, call.output) for call in result.tool_calls] == [("unknown-1", {"a": 1}), ("unknown-2", 2)]


async def test_silence(server, new_client):
    assert new_client().json_timeout >= 5 * 60
    server.faults = [Stall(0, seconds=0.4), Stall(0)]
    assert (await new_client(idle_timeout=0.1).ask("Dose?", stream=False).result()).info.reconnects == 0
    assert (await new_client(json_timeout=0.1).ask("Dose?", stream=False).result()).info.reconnects == 1


@pytest.mark.parametrize(
    ("faults", "requests"),
    [
        ([Cut()], "POST GET"),
        ([Eof()], "POST GET"),
        ([Refuse(429, retry_after=0)], "POST POST"),
        ([Cut(), Refuse(500, "ANSWER_NOT_SAVED")], "POST GET POST"),
    ],
    ids=repr,
)
async def test_recovery(server, vera, tmp_path, faults, requests):
    server.faults = faults
    result = await vera.ask("Dose?", stream=False).into(tmp_path / "answer.sse")
    assert [request.method for request in server.requests] == requests.split()
    assert (result.text, result.thread_id) == (server.answers[-1].text, server.answers[-1].thread_id)
    assert await ssepipe.replay(tmp_path / "answer.sse").result() == result


async def test_a_cut_body_keeps_its_text(server, vera):
    server.add_answer(answer(sources(paper(12)), cite("Rest.", 12)))
    server.faults = [Cut(-30), Refuse(204)]
    result = await vera.ask("Dose?", stream=False).result(check=False)
    assert (result.status, result.text, result.sources, result.unresolved_ids) == ("incomplete", "Rest.", [], [12])


async def test_a_cut_body_is_not_continued_by_another_answer(server, vera):
    server.faults = [Cut(), AnotherAnswer()]
    result = await vera.ask("Dose?", stream=False).result(check=False)
    assert (result.status, result.message_id) == ("incomplete", server.answers[0].id)


async def test_half_an_id_is_not_kept(ask_for_body):
    result = await ask_for_body(b'{"message_id": "m1", "thread_id": "t').result(check=False)
    assert (result.status, result.message_id, result.thread_id) == ("incomplete", "m1", None)


async def test_a_thread_named_only_in_the_body_is_recorded(ask_for_body, tmp_path):
    await ask_for_body(body(answer="Rest.", thread_id="t1")).into(tmp_path / "answer.sse")
    assert (await ssepipe.replay(tmp_path / "answer.sse").result()).thread_id == "t1"


@pytest.mark.parametrize(
    "broken",
    [
        b"<html>",
        b"[]",
        b'{"error": "Sorry"}',
        body(answer=5),
        body(references={"5": {}}),
        body(references=[{"title": "No id"}]),
        body(tool_outputs="none"),
    ],
)
async def test_broken_bodies(ask_for_body, broken):
    with pytest.raises(ssepipe.ProtocolError) as caught:
        await ask_for_body(broken).result()
    assert (caught.value.partial.status, caught.value.request_id) == ("failed", "r1")


@pytest.mark.parametrize(
    ("large", "limit"),
    [(body(answer="x" * 300_000), "frame_size"), (b"[" * 10**5, "json_depth"), (b"[" * 300 + b"]" * 300, "json_depth")],
    ids=["long", "very deep", "deep"],
)
async def test_limits(ask_for_body, large, limit):
    with pytest.raises(ssepipe.LimitExceeded, match=limit):
        await ask_for_body(large, limits=ssepipe.Limits(frame_size=200_000)).result()
