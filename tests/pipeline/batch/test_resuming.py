import sqlite3
from collections import Counter

import pandas as pd
import pytest

import ssepipe
from ssepipe.testing import Refuse, Server

QUESTIONS = [f"Case {number}?" for number in range(6)]


def asked(server):
    return Counter(answer.question for answer in server.answers)


@pytest.mark.parametrize("name", ["answers.sqlite", "answers.duckdb", "answers.jsonl"])
async def test_a_rerun_sends_nothing(server, vera, tmp_path, name):
    frame = pd.DataFrame({"question": [*QUESTIONS, "", QUESTIONS[0]], "seen": pd.Timestamp("2020-01-02"), "kg": 1.5})
    first = await vera.ask_many(frame, into=tmp_path / name)
    second = await vera.ask_many(frame, into=tmp_path / name)
    assert first == second and first.counts == {"completed": 7, "failed": 1}
    assert len(server.requests) == 7
    assert second.to_pandas()[["seen", "kg"]].equals(first.to_pandas()[["seen", "kg"]])


async def test_rows_without_ids_may_be_reordered_repeated_and_added_to(server, vera, store):
    await vera.ask_many(["A?", "B?", "A?"], into=store)
    questions = ["New?", "B?", "A?", "A?", "A?"]
    results = await vera.ask_many(questions, into=store)
    assert asked(server) == {"A?": 3, "B?": 1, "New?": 1}
    assert [server.transcript(result.thread_id).question for result in results] == questions
    assert len({result.thread_id for result in results}) == 5


async def test_an_edited_question_is_new_and_an_edited_label_is_not(server, vera, store):
    await vera.ask_many([{"id": 1, "question": "A?", "arm": "x"}, {"id": 2, "question": "B?"}], into=store)
    edited = [{"id": "2", "question": "B, edited?"}, {"id": 1.0, "question": "A?", "arm": "y"}]
    results = await vera.ask_many(edited, into=store)
    assert asked(server) == {"A?": 1, "B?": 1, "B, edited?": 1}
    assert results[1].info.labels["arm"] == "y"


async def test_rows_that_share_an_id_keep_their_own_answers(server, vera, store):
    rows = [("1", "A?"), ("1", "B?"), ("1", "A?")]
    await vera.ask_many(rows, into=store)
    results = await vera.ask_many(rows[::-1], into=store)
    assert [server.transcript(result.thread_id).question for result in results] == ["A?", "B?", "A?"]
    assert asked(server) == {"A?": 2, "B?": 1}


async def test_any_change_to_the_request_is_a_new_question(server, vera, store):
    for _ in range(2):
        await vera.ask_many(["A?"], into=store)
        await vera.ask_many(["A?"], into=store, suggestions=True)
        await ssepipe.AiSdk(server.chat_url).ask_many(["A?"], into=store)
        await ssepipe.AiSdk(server.chat_url, body={"model": "other"}).ask_many(["A?"], into=store)
        await ssepipe.AiSdk(server.chat_url + "?version=2").ask_many(["A?"], into=store)
        assert asked(server) == {"A?": 5}


async def test_a_trial_on_a_sample_is_not_paid_for_again(server, vera, store):
    frame = pd.DataFrame({"question": QUESTIONS})
    await vera.ask_many(frame.sample(3, random_state=1), into=store)
    await vera.ask_many(frame, into=store)
    assert asked(server) == Counter(QUESTIONS)


async def test_failures_are_asked_again_only_on_request(server, vera, store):
    server.faults = [Refuse(503)]
    assert (await vera.ask_many(QUESTIONS, into=store)).counts == {"completed": 5, "failed": 1}
    assert (await vera.ask_many(QUESTIONS, into=store)).counts == {"completed": 5, "failed": 1}
    assert (await vera.ask_many(QUESTIONS, into=store, again=True)).counts == {"completed": 6}
    assert asked(server) == Counter(QUESTIONS)
    assert sqlite3.connect(store).execute("SELECT status, count(*) FROM results").fetchall() == [("completed", 6)]


async def test_nothing_is_left_in_doubt_by_a_wrong_key_or_a_rate_limit(server, vera, store):
    with pytest.raises(ssepipe.Refused):
        await ssepipe.Vera(api_key="wrong", base_url=server.url).ask_many(QUESTIONS, concurrency=4, into=store)
    server.faults = [Refuse(429, retry_after=2), Refuse(401)]  # short, as the pause may hold back the 401
    with pytest.raises(ssepipe.Refused):
        await vera.ask_many(QUESTIONS[::-1], concurrency=2, into=store)
    assert (await vera.ask_many(QUESTIONS, into=store)).counts == {"completed": 6}


async def test_files_get_one_row_for_each_input(vera, tmp_path):
    await vera.ask_many([*QUESTIONS, ""], concurrency=1, into=(sink := ssepipe.sinks.Parquet(tmp_path / "a.parquet")))
    assert len(pd.read_parquet(sink.paths["results"])) == 7


async def test_the_question_file_is_never_written_to(vera, tmp_path):
    (path := tmp_path / "questions.jsonl").write_text('"A?"\n')
    with pytest.raises(ssepipe.UsageError, match="read from"):
        await vera.ask_many(path, into=str(path))


async def test_a_rerun_finds_the_answers_when_the_service_has_moved_to_another_port(server, vera, store):
    first = await vera.ask_many(QUESTIONS, into=store)
    async with Server() as moved:
        assert await ssepipe.Vera(moved.api_key, moved.url).ask_many(QUESTIONS, into=store) == first
        for endpoint in (server, moved):  # two stock endpoints may be two models
            await ssepipe.AiSdk(endpoint.chat_url).ask_many(["A?"], into=store)
        assert asked(moved) == {"A?": 1}


async def test_files_that_cannot_be_resumed_from_are_warned_of(vera, store, caplog):
    await vera.ask_many(["A?"], into=[store, store.with_name("both.csv")])
    assert not caplog.records
    await vera.ask_many(["A?"], into=store.with_name("alone.csv"))
    assert "ask every question again" in caplog.text
