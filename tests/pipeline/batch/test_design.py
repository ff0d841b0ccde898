"""Repeats, arms, turns and dry runs."""

import json

import pandas as pd
import pytest

import ssepipe
from ssepipe.testing import Refuse, Server, Stall, answer, cite, paper, sources

ARMS = {"plain": {}, "drugs": {"tools": ["drug"]}}
CASES = {"a": ["First a?", "Next a?", "Last a?"], "b": ["First b?", "Next b?"]}


async def test_each_question_is_asked_in_each_arm_and_repeat(server, vera, store):
    results = await vera.ask_many({"q1": "A?", "q2": "B?"}, arms=ARMS, repeats=2, into=store)
    wanted = [[row, arm, repeat] for row in ("q1", "q2") for arm in ARMS for repeat in (1, 2)]
    assert results.to_pandas()[["id", "arm", "repeat"]].to_numpy().tolist() == wanted
    assert results.to_pandas("citations")[["id", "arm", "repeat"]].drop_duplicates().to_numpy().tolist() == wanted
    assert len({result.thread_id for result in results}) == len(server.requests) == 8
    assert sum(request.json.get("tools") == ["drug"] for request in server.requests) == 4
    for info in ssepipe.stored(store):
        assert (info.options, info.id_labels) == (ARMS[info.labels["arm"]], ("id", "arm", "repeat"))


async def test_a_study_grows_without_asking_anything_twice(server, vera, store):
    (pilot,) = await vera.ask_many(["A?"], into=store)
    await vera.ask_many(["A?"], repeats=2, into=store)
    grown = await vera.ask_many(["A?"], repeats=3, arms=dict(reversed(ARMS.items())), into=store)
    assert (len(server.requests), grown.from_store, grown[3].thread_id) == (6, 2, pilot.thread_id)


async def test_arms_with_the_same_request_have_their_own_answers(server, vera, store):
    await vera.ask_many(["A?"], arms={"a": {}}, into=store)
    with pytest.raises(ssepipe.UsageError, match=r"'arm'.*relabel=True"):
        await vera.ask_many(["A?"], arms={"b": {"stream": False}}, into=store)
    results = await vera.ask_many(["A?"], arms={"b": {"stream": False}, "a": {}}, into=store)
    assert (results[:1].from_store, results[1:].from_store, len(server.requests)) == (0, 1, 2)


async def test_repeats_line_up_with_a_sorted_frame(vera):
    frame = pd.DataFrame({"question": ["B?", "A?"]}).sort_values("question")
    assert (await vera.ask_many(frame, repeats=2)).to_pandas()["question"].to_dict() == {1: "A?", 0: "B?"}


async def test_stored_options_hold_no_conversation_and_no_key(server):
    body = {"model": "m", "max_tokens": 5, "servers": [{"url": "u", "authorization_token": "secret-value"}]}
    (result,) = await ssepipe.AiSdk(server.chat_url, body=body).ask_many(["A?"])
    assert result.info.options == body | {"servers": [{"url": "u", "authorization_token": "[hidden]"}]}


@pytest.mark.parametrize("given", [CASES.items(), pd.DataFrame({"id": CASES.keys(), "question": CASES.values()})])
async def test_the_turns_of_a_case_share_a_thread(server, vera, store, given):
    server.add_answer(answer(sources(paper(1)), "Rest."), question="First a?")
    server.add_answer(answer(cite("As before", 1)), question="Last a?")
    results = await vera.ask_many(given, repeats=2, into=store)
    table = results.to_pandas()
    assert list(table.turn) == [1, 2, 3, 1, 2, 3, 1, 2, 1, 2]
    assert set(table.groupby(["id", "repeat"]).thread_id.nunique()) == {1} and table.thread_id.nunique() == 4
    assert [source.source_id for source in results[2].citations[0].sources] == [1]
    assert await ssepipe.Vera(server.api_key, server.url).ask_many(given, repeats=2, into=store) == results
    assert len(server.requests) == 10


async def test_an_edited_turn_is_not_asked_after_the_turns_that_it_replaces(server, vera, store):
    await vera.ask_many([("a", ["First?", "Second?"])], into=store)
    assert (await vera.ask_many([("a", ["First?", "Second?", "Third?"])], into=store)).counts == {"completed": 3}
    edited = [("a", ["First?", "Edited?", "Third?"])]
    assert await vera.ask_many(edited, into=store, dry_run=True) == ssepipe.DryRun(stored=1, skipped=2)
    results = await vera.ask_many(edited, into=store)
    assert [result.status for result in results] == ["completed", "failed", "failed"]
    assert "give the edited case a new id" in results[1].error
    assert [request.question for request in server.requests] == ["First?", "Second?", "Third?"]


@pytest.mark.parametrize("client", [lambda: ssepipe.AiSdk(), lambda: ssepipe.Anthropic("m")])
async def test_an_edited_turn_is_asked_where_the_history_is_sent_along(sse_server, store, client):
    for second in ("Second?", "Edited?"):
        results = await client().ask_many([("a", ["First?", second, "Third?"])], into=store)
    assert (results.counts, len(sse_server.requests)) == ({"completed": 3}, 5)


async def test_a_file_gives_a_case_a_row_for_each_turn(server, vera, tmp_path):
    (path := tmp_path / "cases.csv").write_text("case,turn,question\na,2,Next a?\nb,1,First b?\na,1,First a?\n")
    next_a, first_b, first_a = await vera.ask_many(path, case_column="case", concurrency=1)
    assert [request.question for request in server.requests] == ["First a?", "Next a?", "First b?"]
    assert next_a.thread_id == first_a.thread_id != first_b.thread_id


async def test_a_chat_gets_the_earlier_turns_as_its_history(server, store):
    for _ in range(2):
        results = await ssepipe.AiSdk(server.chat_url).ask_many([("a", CASES["a"])], into=store)
    sent = [
        "".join(part.get("text", "") for part in m["parts"] if part["type"] == "text")
        for m in server.requests[-1].json["messages"]
    ]
    assert sent == ["First a?", results[0].text, "Next a?", results[1].text, "Last a?"]
    assert len(server.requests) == 3


@pytest.mark.parametrize("client", ["OpenAIChat", "OpenAIResponses", "Anthropic", "Gemini"])
async def test_a_study_of_models(server, store, client):
    def at(host):
        return getattr(ssepipe, client)("small", host.api_key, host.openai_url if "OpenAI" in client else host.url)

    study = {"arms": {"small": {}, "large": {"body": {"model": "large"}}}, "body": {"seed": 1}, "repeats": 2}
    for _ in range(2):
        results = await at(server).ask_many([("b", CASES["b"])], into=store, **study)
        assert (results.counts, len(server.requests)) == ({"completed": 8}, 8)
    assert [(r.info.options["model"], r.info.options["seed"]) for r in results] == [("small", 1)] * 4 + [
        ("large", 1)
    ] * 4
    assert sum("First b?" in str(r.json) for r in server.requests if r.question == "Next b?") == 4
    assert await at(server).ask_many([("b", CASES["b"])], into=store, dry_run=True, **study) == ssepipe.DryRun(stored=8)
    async with Server() as other:  # another port may be another model
        assert (await at(other).ask_many([("b", CASES["b"])], into=store, **study)).from_store == 0


async def test_a_case_stops_at_a_broken_turn_and_goes_on_from_there(server, vera, store):
    server.faults = [None, Refuse(500)]
    rows = [("a", CASES["a"])]
    results = await vera.ask_many(rows, into=store)
    assert [result.status for result in results] == ["completed", "failed", "failed"]
    assert "earlier turn" in results[2].error and "1 answer that failed or broke off: pass again=True" in results.advice
    assert await vera.ask_many(rows, into=store, dry_run=True) == ssepipe.DryRun(stored=2, not_whole=1, skipped=1)
    assert await vera.ask_many(rows, into=store, dry_run=True, again=True) == ssepipe.DryRun(stored=1, to_send=2)
    assert (await vera.ask_many(rows, into=store, again=True)).counts == {"completed": 3}
    assert [info.status for info in ssepipe.stored(store)] == ["completed"] * 3


async def test_a_dry_run_counts_and_leaves_no_trace(server, vera, store):
    study = {"arms": ARMS, "repeats": 3, "into": store}
    assert (
        str(await vera.ask_many(["A?", ""], dry_run=True, **study))
        == "12 questions: 6 to send, 0 in the store, 6 skipped"
    )
    assert not server.requests and not list(store.parent.iterdir())
    await vera.ask_many(["A?"], repeats=2, into=store)
    before = ssepipe.stored(store)
    assert await vera.ask_many(iter(["A?", "B?"]), dry_run=True, **study) == ssepipe.DryRun(to_send=10, stored=2)
    assert ssepipe.stored(store) == before
    await vera.ask_many(["A?", "B?"], **study)
    assert len(server.requests) == 12


async def test_columns_can_be_options(server, vera):
    first = await vera.ask("First?").result()
    rows = [{"question": "A?", "Tools": "drug, medcalc", "thread_id": first.thread_id}]
    rows += [{"question": "B?", "Tools": json.dumps(["drug"]), "thread_id": None}]
    await vera.ask_many(rows, option_columns=["tools", "thread_id"], concurrency=1)
    assert [request.json for request in server.requests[1:]] == [
        {"question": "A?", "thread_id": first.thread_id, "tools": ["drug", "medcalc"]},
        {"question": "B?", "tools": ["drug"]},
    ]


async def test_one_thread_gets_one_question_at_a_time(server, vera):
    first, open_streams = await vera.ask("First?").result(), []
    await server.until_idle()
    server.faults = lambda _: open_streams.append(server.open_streams) or Stall(seconds=0.05)
    await vera.ask_many(["A?", "B?", "C?"], thread_id=first.thread_id)
    assert ([request.question for request in server.requests[1:]], open_streams) == (["A?", "B?", "C?"], [0, 0, 0])


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (["A?"], {"repeats": 0}, "whole number"),
        (["A?"], {"arms": ["a", "b"]}, "names with their options"),
        (["A?"], {"arms": {"a": {}, "b": {"tool": "drug"}}}, "'b' has 'tool', which is no option .*tools"),
        ([{"question": "A?", "Repeat": 1}], {"repeats": 2}, "'Repeat' is the study's own"),
        ([{"question": "A?"}], {"case_column": "case"}, "names no column"),
        ([{"question": "A?", "case": 1, "turn": 1}] * 2, {"case_column": "case"}, "a number of its own"),
        ([{"question": "A?", "tools": "[drug"}], {"option_columns": "tools"}, "not valid JSON"),
    ],
)
async def test_a_wrong_design_sends_nothing(server, vera, given, options, message):
    with pytest.raises(ssepipe.UsageError, match=message):
        await vera.ask_many(given, **options)
    assert not server.requests
