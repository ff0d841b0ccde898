"""Compares what a trial got with what the server meant to send. Each function asserts."""

import json
from collections import defaultdict

import attrs
from e2e.soak.trial import MODELS
from support import store_readers

import ssepipe
from ssepipe.operators.chunks import Restarted, TextDelta
from ssepipe.testing import faults
from ssepipe.testing.builders import of_type
from ssepipe.testing.transcript import each_part_once

WHOLE = ("completed", "declined")
_WITHDRAWALS = ("reset-step", "data-novo-model-step-restart")


def transcripts(trial):
    if trial.service.startswith("novo"):
        run = trial.server.transcript(trial.run_id)
        return [run.workers[trial.worker] if trial.worker else run]
    return [answer for answer in trial.server.answers if answer.question == trial.question]


def judge(trial, weather, tables):
    """`tables` holds the rows of each store, by table and stream."""
    meant = transcripts(trial)
    requests = [r for r in trial.server.requests if any(answer.thread_id in r.path for answer in meant)]
    lost = any(fault in (faults.ANSWER_LOST, faults.THREAD_LOST) for r in requests for fault in r.faults)
    assert len(meant) <= 1 + lost, "the question was taken twice"
    assert len(trial.results) == 1 + bool(trial.store), "a reading left no result"
    for result, error in zip(trial.results, trial.errors, strict=True):
        assert error or result.status in WHOLE, "an answer that is not whole raised nothing"
        assert "the pipeline raised" not in str(error), f"a bug: {error.__cause__!r}"
        assert trial.consumer == "failing sink" or not isinstance(error, ssepipe.SinkError), f"{error}"
        if not _is_only_a_tail(result, meant, requests):
            _judge_result(result, meant)
    first, last = trial.results[0], trial.results[-1]
    assert first.status not in WHOLE or (last.status, last.text) == (first.status, first.text), "an answer was lost"
    if not _may_fall_short(trial, weather, requests):
        assert [last.status] == [answer.status for answer in meant], f"it need not have stopped: {last.error}"
    if trial.consumer.endswith("loop"):
        _judge_loop(trial, first)
    if trial.store:
        _judge_rows({name: rows[last.stream_id] for name, rows in tables[trial.store].items()}, trial, meant)


def _is_only_a_tail(result, meant, requests):
    """If not even `start` had arrived, the tail that was sent is all there is, and is kept as `incomplete`."""
    if result.status != "incomplete" or result.message_id or not any(r.fault(faults.Tail) for r in requests):
        return False
    return result.text in [chunk["delta"] for answer in meant for chunk in of_type(answer.chunks, "text-delta")[-1:]]


def _may_fall_short(trial, weather, requests):
    disturbed = trial.interruption or trial.consumer == "failing sink"
    if weather == "fatal" or (disturbed and not trial.store):
        return True
    if trial.service.startswith("novo"):
        return False
    if trial.earlier and not trial.results[-1].message_id:  # it cannot recognise its replay
        return True
    # A question may be cut off before its response names it, and a finished answer is not replayed.
    return disturbed or weather == "restarts" or any(request.status == 204 for request in requests)


def _judge_result(result, meant):
    citations = [
        (c.claim, [source.url if result.info.dialect in MODELS else source.source_id for source in c.sources])
        for c in result.citations
    ]
    assert all(result.text[c.start : c.end] == c.claim for c in result.citations), "a claim is not where it says"
    starts = [chunk for answer in meant for chunk in answer.chunks if chunk["type"] == "start"]
    ours = [None, "", *(answer.id for answer in meant), *(chunk["messageId"] for chunk in starts)]
    assert not starts or result.message_id in ours, "another answer"
    assert not (result.run_id or "").endswith("_other"), "another run"
    if result.status in WHOLE:
        assert result.status == meant[-1].status, f"falsely {result.status}"
        assert result.text == meant[-1].text, "wrong text"
        assert citations == meant[-1].citations, "wrong citations"
        return
    texts = ["", *(text for answer in meant for text in _texts_on_the_way(answer))]
    kept = result.text.removesuffix("<")  # cut there, it may be a word of the answer as well as the start of a tag
    assert any(text.startswith(kept) for text in texts), f"wrong partial text: {result.text[-60:]!r}"
    if not any(answer.drafts for answer in meant):
        known = [pair for answer in meant for pair in answer.citations]
        for claim, ids in citations:
            assert any(claim == whole and set(ids) <= set(all_ids) for whole, all_ids in known), (
                f"{claim!r} is miscited"
            )


def _texts_on_the_way(answer):
    yield from (answer.text, *answer.drafts)
    for at, chunk in enumerate(answer.chunks):
        if chunk["type"] in _WITHDRAWALS:
            yield attrs.evolve(answer, chunks=answer.chunks[:at]).text


def _judge_loop(trial, result):
    cancelled = trial.interruption == "cancel"
    if trial.service.startswith("novo"):
        types = [chunk["type"] for chunk in transcripts(trial)[0].chunks]
        assert [chunk.type for chunk in trial.seen] == types[: len(trial.seen)], "the loop saw other chunks"
        assert cancelled or result.status not in WHOLE or len(trial.seen) == len(types), "the loop missed the end"
    elif not cancelled:
        standing = _after_last(trial.seen, lambda chunk: isinstance(chunk, Restarted))
        assert "".join(c.delta for c in standing if isinstance(c, TextDelta)) == result.text, "the loop saw other text"


def _judge_rows(rows, trial, meant):
    result = trial.results[-1]
    assert [(row["status"], row["text"]) for row in rows["results"]] == [(result.status, result.text)], "results rows"
    cited = [c.claim for c in result.citations for _ in c.sources]
    assert sorted(row["claim"] for row in rows["citations"]) == sorted(cited), "citations rows"
    assert len(rows["tool_calls"]) == len(result.tool_calls), "tool_calls rows"
    assert [row["seq"] for row in rows["chunks"]] == list(range(len(rows["chunks"]))), (
        "a chunk row is doubled or missing"
    )
    if result.status in WHOLE and trial.service not in ("vera-json", *MODELS):  # those do not send their script
        payloads = [row["payload"] for row in rows["chunks"]]
        logged = [json.loads(payload) if isinstance(payload, str) else payload for payload in payloads]
        sent = list(each_part_once(meant[-1].chunks)) if trial.service == "workflow" else meant[-1].chunks
        assert _after_last(logged, lambda chunk: chunk["type"] == Restarted.type) == sent, "chunk rows"


def _after_last(items, matches):
    return items[max((at + 1 for at, item in enumerate(items) if matches(item)), default=0) :]


def read_tables(store):
    tables = {table: defaultdict(list) for table in ("results", "chunks", "citations", "tool_calls")}
    for table, by_stream in tables.items():
        for row in store_readers.rows(store, table):
            by_stream[row["stream_id"]].append(row)
    return tables
