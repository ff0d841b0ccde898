"""Each endpoint, read with plain aiohttp. Expected values come from the protocols."""

import re

import pytest
from support.wire import VERA, chat, fetch, novo_stream, resume_vera, user

from ssepipe import testing
from ssepipe.testing import Cut, Server, cite


@pytest.fixture
async def server():
    async with Server() as server:
        yield server


async def ask(server, question="Dose?", **more):
    return await fetch(server, VERA, {"question": question, **more})


async def test_vera_answer_is_framed_and_named(server):
    got = await ask(server, suggestions=True)
    assert got.headers["Content-Type"] == "text/event-stream"
    assert got.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert got.headers["x-vera-request-id"]
    assert got.body.endswith(b'data: {"type":"finish"}\n\ndata: [DONE]\n\n')
    assert list(got.one("data-suggestions")["data"]) == ["question_1", "question_2", "question_3"]
    meant = server.transcript(got.headers["x-thread-id"])
    assert meant is server.transcript(got.chunks[0]["messageId"]) is server.answers[0]
    assert meant.chunks == got.chunks


async def test_vera_sample_exercises_the_hard_cases(server):
    got = await ask(server)
    meant = server.answers[0]
    assert "not medical advice" in meant.text
    for opening in ("<guideline>", "<guideline authority=", "<drug>", "</cite>"):
        assert opening in got.text
        assert opening not in meant.text
    assert any(re.search("<[a-z]+$", chunk["delta"]) for chunk in got.all("text-delta"))
    assert got.chunks.index(got.all("data-sources")[-1]) > got.chunks.index(got.one("text-end"))
    assert len(meant.citations) == got.text.count("cite index=") >= 7
    assert all(source.get("doi", "10.5555/").startswith("10.5555/") for source in meant.sources.values())
    assert not got.all("data-suggestions")


async def test_samples_follow_seed_and_question_only():
    async def texts(seed, *questions):
        async with Server(seed=seed) as server:
            return {question: (await ask(server, question)).body for question in questions}

    first = await texts(1, "A?", "B?")
    assert first == await texts(1, "B?", "A?")
    assert first["A?"] != (await texts(2, "A?"))["A?"]


async def test_follow_up_numbers_sources_across_the_thread_and_cites_earlier_ones(server):
    thread_id = (await ask(server)).headers["x-thread-id"]
    assert (await ask(server, "And children?", thread_id=thread_id)).headers["x-thread-id"] == thread_id
    first, second = server.answers
    assert min(second.sources) > max(first.sources)
    assert {id for _, ids in second.citations for id in ids} & set(first.sources)
    assert server.transcript(thread_id) is second


@pytest.mark.parametrize("name", ["patientHandout", "priorAuth"])
async def test_a_document_is_the_whole_answer(server, name):
    got = await ask(server, tools=[name])
    call = got.one("tool-input-available")
    assert (call["toolCallId"], set(call["input"]), got.text) == (f"{name}-1", {"title", "content"}, "")


@pytest.mark.parametrize(("question", "outputs"), [("Score?", 1), ("Score? [no output]", 0)])
async def test_calculator_card(server, question, outputs):
    got = await ask(server, question, tools=["medcalc"])
    assert got.one("tool-input-available")["input"] == {}
    assert len(got.all("tool-output-available")) == outputs
    index = int(re.search(r'<calculator index="(\d+)"/>', got.text)[1])
    assert server.answers[0].sources[index]["kind"] == "calculator"


@pytest.mark.parametrize(
    ("marker", "last", "status"),
    [("[stop]", "finish", "declined"), ("[error]", "error", "failed"), ("[abort]", "abort", "cancelled")],
)
async def test_other_endings(server, marker, last, status):
    got = await ask(server, f"Dose? {marker}")
    assert (got.chunks[-1]["type"], server.answers[0].status) == (last, status)


async def test_collected_answer_matches_the_streamed_one(server):
    options = {"tools": ["medcalc"], "suggestions": True}
    streamed = await ask(server, **options)
    collected = await ask(server, **options, stream=False)
    assert collected.headers["Content-Type"] == "application/json"
    body = collected.json
    assert body["answer"] == streamed.text
    assert body["references"] == list(server.answers[0].sources.values())
    assert body["suggestions"] == streamed.one("data-suggestions")["data"]
    assert body["tool_outputs"][0]["output"] == streamed.one("tool-output-available")["output"]
    assert server.transcript(body["thread_id"]).id == body["message_id"]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        (VERA, {"question": "Q"}, {"x-api-key": "wrong"}, 401),
        (VERA, {}, {}, 400),
        (VERA, ["Q"], {}, 400),
        (VERA, {"question": "Q", "thread_id": "unknown"}, {}, 404),
        (f"{VERA}/threads/unknown/stream", None, {}, 404),
        ("/v1/runs/run_sample/stream", None, {"Authorization": "Bearer wrong"}, 401),
        ("/v1/runs/run_sample/stream", None, {"Last-Event-ID": "txt-0"}, 400),
        ("/v1/runs/run_unknown/stream", None, {}, 404),
        ("/v1/runs/run_sample/workers/unknown/stream", None, {}, 404),
        ("/api/chat", {"id": "c", "messages": []}, {}, 400),
        ("/api/chat/unknown/stream", None, {}, 204),
        ("/api/workflow/unknown/stream", None, {}, 404),
    ],
)
async def test_bad_requests_are_refused(server, path, body, headers, status):
    assert (await fetch(server, path, body, headers)).status == status
    assert (server.requests[0].status, server.answers) == (status, [])


async def test_an_answer_is_replayed_until_it_was_delivered_whole(server):
    server.faults = [Cut(100), Cut(-1)]
    cut = await ask(server)
    nearly, whole = await resume_vera(server, cut), await resume_vera(server, cut)
    assert (cut.body, nearly.body) == (whole.body[:100], whole.body[:-1])
    assert (await resume_vera(server, cut)).status == 204


async def test_novo_headers_cursors_and_resume(server):
    got = await novo_stream(server)
    assert (got.headers["Novo-Run-Id"], got.headers["Novo-Stream-Schema"]) == ("run_sample", "2")
    assert got.headers["Novo-Thread-Id"] == got.chunks[0]["data"]["threadId"]
    assert got.headers["Novo-Agent-Id"] == got.chunks[0]["data"]["agentId"]
    assert got.chunks == server.transcript("run_sample").chunks
    assert got.ids == list(range(len(got.chunks)))
    assert b"\n\n: keepalive\n\n" in got.body
    assert got.body.endswith(b"\n\ndata: [DONE]\n\n")
    assert (await novo_stream(server, after=0)).ids == got.ids[1:]
    assert (await novo_stream(server, after=got.ids[-1])).body == b"data: [DONE]\n\n"


async def test_novo_sample_run(server):
    got = await novo_stream(server, "run_sample_2")
    types = [chunk["type"].removeprefix("data-novo-") for chunk in got.chunks]
    assert types[:2] + types[-3:] == ["run-meta", "workspace", "step-terminal", "usage", "terminal"]
    assert {"progress", "browser-session", "heartbeat", "followup-replayed", "tool-output-error"} < set(types)
    assert not {"start", "finish", "reasoning-delta"} & set(types)
    assert types.index("step-terminal") < types.index("input-requested") < types.index("input-resolved")
    assert "tool-output-error" in [chunk["output"].get("type") for chunk in got.all("tool-output-available")]
    turns = [chunk["data"] for chunk in got.all("data-novo-step-terminal")]
    assert [(turn["stepNumber"], turn["status"]) for turn in turns] == [(0, "paused"), (1, "completed")]
    instants = [turns[0]["perf"][f"{n}At"] for n in ("turnStarted", "contextReady", "modelRequest", "firstToken")]
    assert [got.chunks[0]["data"]["startedAt"], *instants] == sorted([got.chunks[0]["data"]["startedAt"], *instants])
    assert "abandoned" in got.text
    assert "abandoned" not in server.transcript("run_sample_2").text
    assert server.transcript("run_sample_2").text != server.transcript("run_sample").text


async def test_novo_receipt_covers_the_tree_of_workers(server):
    async def cost_of_tree(got):
        cost = sum(turn["data"]["usage"]["costCents"] for turn in got.all("data-novo-step-terminal"))
        for ref in {task["data"]["workerRef"] for task in got.all("data-novo-task")}:
            worker = await novo_stream(server, f"run_sample/workers/{ref}")
            ends = [(chunk["type"], chunk["data"]["workerRef"]) for chunk in (worker.chunks[0], worker.chunks[-1])]
            assert ends == [("data-novo-worker-meta", ref), ("data-novo-worker-terminal", ref)]
            cost += await cost_of_tree(worker)
        return cost

    root = await novo_stream(server)
    assert await cost_of_tree(root) == root.one("data-novo-usage")["data"]["costCents"]
    assert len(server.requests) == 4 > len(root.all("data-novo-task")) / 2 + 1


async def test_scripted_run_with_its_own_cursors(server):
    script = testing.run("Hi", status="failed", terminalReason="budget_exceeded")
    meant = server.add_run("run_1", script, cursors=[0, 2, 4, 6, 8, 10, 2**53 + 1])
    assert (meant.text, meant.status) == ("Hi", "failed")
    assert (await novo_stream(server, "run_1", after=7)).ids == [8, 10, 2**53 + 1]
    with pytest.raises(ValueError, match="cursors must rise"):
        server.add_run("run_2", script, cursors=[3, 2, 1])


async def test_scripted_answers_take_turns(server):
    server.add_answer(testing.answer("One"), testing.answer("Two"), question="Count")
    server.add_answer(testing.answer(testing.text("\ud83c", "\udf31"), b"data: {broken\n\n"))
    assert [(await ask(server, "Count")).text for _ in range(3)] == ["One", "Two", "Two"]
    body = (await chat(server, user("Anything"))).body
    assert b'"delta":"\\ud83c"' in body
    assert b"data: {broken\n\n" in body
    assert server.answers[-1].text == "🌱"


async def test_transcript_reads_markup(server):
    marked = f"K < 3.5. <drug>{cite('Rest', 5, 99, 6)}</drug>,<br>{cite('wait', 99)}. Give 2.5 mg{cite('', 6)}."
    server.add_answer(testing.answer(marked, testing.sources(testing.paper(5), testing.paper(6))))
    await ask(server)
    await chat(server, user("Q"))
    vera, stock = server.answers
    assert vera.text == "K < 3.5. Rest, wait. Give 2.5 mg."
    assert vera.citations == [("Rest", [5, 6]), ("Give 2.5 mg", [6])]
    assert (stock.text, stock.citations) == (marked, [])


async def test_chat_sees_its_history_and_resumes(server):
    server.faults = [Cut()]
    earlier = {"id": "a", "role": "assistant", "parts": [{"type": "text", "text": "Hello"}]}
    cut = await chat(server, user("Hi"), earlier, user("More"))
    whole = await fetch(server, "/api/chat/chat%201/stream")
    assert whole.body.startswith(cut.body)
    assert "message 2 of the chat: *More*" in whole.text == server.transcript("chat 1").text
    assert (await fetch(server, "/api/chat/chat%201/stream")).status == 204


@pytest.mark.parametrize(("approved", "outcome"), [(True, "tool-output-available"), (False, "tool-output-denied")])
async def test_chat_approval_continues_the_same_message(server, approved, outcome):
    asked = await chat(server, user("Tidy up [approval]"))
    request = asked.one("tool-approval-request")
    part = {
        "type": "tool-deleteFile",
        "toolCallId": request["toolCallId"],
        "state": "approval-responded",
        "approval": {"id": request["approvalId"], "approved": approved},
    }
    message = {"id": asked.chunks[0]["messageId"], "role": "assistant", "parts": [part]}
    continued = await chat(server, user("Tidy up [approval]"), message)
    assert continued.chunks[0] == asked.chunks[0]
    assert continued.one(outcome)["toolCallId"] == request["toolCallId"]


async def test_workflow_resumes_by_chunk_index(server):
    server.faults = [Cut(frames=5)]
    cut = await fetch(server, "/api/workflow", {"messages": [user("Hi")]})
    run_id = cut.headers["x-workflow-run-id"]
    rest = await fetch(server, f"/api/workflow/{run_id}/stream?startIndex=5")
    chunks = server.transcript(run_id).chunks
    assert cut.chunks + rest.chunks == chunks
    tail = await fetch(server, f"/api/workflow/{run_id}/stream?startIndex=-2")
    assert (tail.chunks, int(tail.headers["x-workflow-stream-tail-index"])) == (chunks[-2:], len(chunks) - 1)
