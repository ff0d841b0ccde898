import json
import pickle
import re
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reactivex import operators as ops
from support.offline import collect, cut
from support.raw_server import QUICK, RawServer, whole
from support.scripted import API_KEY, DONE, Reply, serving, text_block, wire

import ssepipe
from ssepipe import operators as op
from ssepipe.operators.chunks import TextDelta
from ssepipe.testing import cite, paper, sources

START, FINISH = {"type": "start", "messageId": "m1"}, {"type": "finish"}
STEP, STEP_END = {"type": "start-step"}, {"type": "finish-step"}
KNOWN = sources(paper(1), paper(2))
MRN = r"MRN-\d+"


def redacted(*chunks, pattern=MRN, replacement="[id]", dialect="vera", last=()):
    resolve = [op.resolve_citations()] if dialect == "vera" else []
    stages = op.frame(), op.decode(dialect), *resolve, op.redact(pattern, replacement), *last
    seen, error = collect([wire(START, *chunks, FINISH)], *stages)
    assert error is None
    return seen


def result(*chunks, **options):
    return redacted(*chunks, **options, last=[op.assemble()])[0]


def tool(name, input):
    return {"type": "tool-input-available", "toolCallId": "call-1", "toolName": name, "input": input}


PATTERNS = [
    r"a+",
    r"ab|abab",
    r"a(?:b1)?",
    r"\ba1\b",
    r"a(?=b1)",
    r"a(?!b1)",
    r"(?<=b)1+",
    r"(?m)^a|b$",
    r"1$",
    r"a(?!$)",
    r"a*",
]
PATTERNS += [r"(?s)a.*?1", r"(?i)AB", r"\w+ \w+", r"(a|b)\1", r"a\B", r"\d{2,3}", r"(?x) a b # two", r"(?a)\w{3}"]


@settings(max_examples=400)
@given(
    st.sampled_from(PATTERNS),
    st.text("ab1 \n", max_size=20),
    st.lists(st.integers(0)),
    st.lists(st.integers(0), max_size=2),
)
def test_the_text_is_what_re_gives_however_it_is_cut(pattern, text, points, part_points):
    chunks = [chunk for part in cut(text, part_points) for chunk in (STEP, *text_block(*cut(part, points)), STEP_END)]
    expected = re.sub(pattern, lambda match: match[0] and "#", text)
    assert result(*chunks, pattern=pattern, replacement="#", dialect="ai-sdk").text == expected


def test_text_waits_only_while_it_can_become_a_match():
    deltas = [TextDelta("t", text) for text in ["Ask M", "s M", "RN-1", "2 now"]]
    seen, _ = collect(deltas, op.redact(r"MRN-\d(\d)", r"*\1"))
    assert [chunk.delta for chunk in seen] == ["Ask ", "M", "s ", "*2", " now"]


@given(st.lists(st.integers(0)), st.booleans())
def test_marks_stay_on_their_words(points, late):
    marked = f'MRN-1: <drug>{cite("rest MRN-22", 1)}</drug>, MRN-{cite("3 too", 2, 9)}.<calculator index="1"/> Go'
    text = [*text_block("MRN-0 "), *text_block(*cut(marked, points), id="text-2")]
    answer = result(*([*text, KNOWN] if late else [KNOWN, *text]))
    assert (answer.text, answer.problems) == ("[id] [id]: rest [id], [id] too. Go", [])
    spans = [*answer.citations, *answer.misses, *answer.passages]
    assert [answer.text[s.start : s.end] for s in spans] == ["rest [id]", "[id] too", "[id] too", "rest [id]"]
    assert answer.text[answer.cards[0].offset :] == " Go"


def test_parts_that_alternate_are_matched_apart():
    one, two = text_block("MRN-", "1", id="a"), text_block(" and MR", "N-2", id="b")
    assert result(*(c for pair in zip(one, two, strict=True) for c in pair)).text == "[id] and [id]"


def test_a_tool_call_is_not_held_up_and_leaves_no_match_in_the_joined_text():
    answer = result(*text_block("MRN-"), tool("find", {}), *text_block("12 ok"), dialect="ai-sdk")
    assert answer.text == "MRN-[id] ok"
    assert [part["type"] for part in answer.message.parts] == ["text", "tool-find", "text"]


@pytest.mark.parametrize(
    ("pattern", "content", "text", "claims"),
    [
        (MRN, f"For MRN-{cite('12, rest', 1)}.", "For [id], rest.", [", rest"]),
        (MRN, f"For MRN-<b>1</b>2 {cite('rest', 1)}.", "For [id] rest.", ["rest"]),
        (r"\d+", f"Give {cite('5 mg', 1)}.", "Give [id] mg.", ["[id] mg"]),
        ("Jo Smith", f"{cite('See J<b>o</b><br>Smith', 1)}.", "See [id].", ["See [id]"]),
    ],
)
def test_a_document_is_matched_without_its_tags_and_keeps_its_citations(pattern, content, text, claims):
    (document,) = result(KNOWN, tool("patientHandout", {"content": content}), pattern=pattern).documents
    assert (document.content, [citation.claim for citation in document.citations]) == (text, claims)


def test_nothing_that_matches_is_left_in_any_chunk():
    call = {"toolCallId": "call-1"}
    chunks = [
        {"type": "message-metadata", "messageMetadata": {"patientId": "MRN-1"}},
        *({**c, "type": c["type"].replace("text", "reasoning")} for c in text_block("MRN-", "2")),
        *text_block("Hi", closed=False),
        {"type": "text-delta", "id": "text-1", "delta": "!", "more": "MRN-3", "providerMetadata": {"a": "MRN-4"}},
        {"type": "text-end", "id": "text-1", "more": "MRN-5"},
        {"type": "tool-input-start", **call, "toolName": "find"},
        *({"type": "tool-input-delta", **call, "inputTextDelta": d} for d in ['{"id":"MRN\\u00', '2d6"}']),
        tool("find", {"id": "MRN-6"}),
        {"type": "tool-output-available", **call, "output": {"MRN-7": [1234567], "MRN-8": {"type": "MRN-9"}}},
        {"type": "source-url", "sourceId": "https://a.test/MRN-10", "url": "https://a.test/MRN-10", "title": "MRN-11"},
        *({"type": "data-chart", "id": f"MRN-{n}", "data": n} for n in (12, 13, 12)),
        {"type": "brand-new", "id": "MRN-14"},
    ]
    options = {"pattern": rf"{MRN}|\d{{7}}", "dialect": "ai-sdk"}
    sent = json.dumps([chunk.raw for chunk in redacted(*chunks, **options)])
    assert not re.search(r"MRN|\d{7}", sent)
    answer = result(*chunks, **options)
    assert answer.tool_calls[0].output == {"[id]": ["[id]"], "[id] 2": {"type": "[id]"}}
    assert [part["data"] for part in answer.message.parts if part["type"] == "data-chart"] == [12, 13]


def test_a_pattern_for_numbers_leaves_ids_and_sources_working():
    answer = result(sources(paper(1, "Trial 7")), *text_block(cite("5 mg", 1)), pattern=r"\d+", replacement="N")
    (citation,) = answer.citations
    assert (answer.message_id, citation.claim) == ("m1", "N mg")
    assert [(source.source_id, source.title) for source in citation.sources] == [(1, "Trial N")]


def test_a_withdrawal_still_finds_a_part_whose_id_matches():
    meta = {"type": "data-novo-run-meta", "data": {"runId": "run_1"}}
    restart = {"type": "data-novo-model-step-restart", "data": {"supersededTextIds": ["text-1"], "note": "5"}}
    end = {"type": "data-novo-terminal", "data": {"status": "completed"}}
    body = wire(meta, STEP, *text_block("Take 5"), restart, *text_block("Take 10"), end)
    (answer,), _ = collect([body], op.frame(), op.decode("novo"), op.redact(r"\d+", "N"), op.assemble())
    assert answer.text == "Take N"


def test_withdrawn_text_is_not_joined_to_its_successor():
    chunks = [STEP, *text_block("MRN-", closed=False), {"type": "reset-step"}, *text_block("5 mg")]
    assert result(*chunks).text == "5 mg"


def test_text_that_stays_undecided_is_refused_and_not_released():
    deltas = [TextDelta("t", "Key: BEGIN "), *[TextDelta("t", "secret ")] * 50]
    seen, error = collect(deltas, op.redact(r"BEGIN.*END", hold_back=100))
    assert isinstance(error, ssepipe.LimitExceeded)
    assert "".join(chunk.delta for chunk in seen) == "Key: "


def test_a_lazy_match_does_not_hold_up_the_rest_for_ever():
    deltas = [TextDelta("t", "BEGIN x END"), *[TextDelta("t", " and more")] * 50]
    seen, error = collect(deltas, op.redact(r"(?s)BEGIN.*?END", "#", hold_back=100))
    assert (error, "".join(chunk.delta for chunk in seen)) == (None, "#" + " and more" * 50)


@pytest.mark.parametrize(("pattern", "replacement"), [("(", ""), ("a", r"\2"), (b"a", "")])
def test_a_bad_pattern_is_refused_at_once(pattern, replacement):
    with pytest.raises(ssepipe.UsageError):
        op.redact(pattern, replacement)


def vera(url):
    return ssepipe.Vera(API_KEY, url, retry=ssepipe.Retry(attempts=0))


def dump(path):
    connection = sqlite3.connect(path)
    try:
        return "".join(connection.iterdump())
    finally:
        connection.close()


WHOLE = Reply(wire(START, KNOWN, *text_block("For MRN-1", "2, ", cite("rest", 1)), FINISH) + DONE)
BROKEN = Reply(wire(START, *text_block("For MRN-1", "2", closed=False), {"type": "error", "errorText": "No MRN-3"}))
REFUSED = Reply(b'{"code": "BAD", "message": "No MRN-3"}', 400)


@pytest.mark.parametrize("reply", [WHOLE, BROKEN, REFUSED], ids=["whole", "broken", "refused"])
async def test_a_store_gets_no_match_and_loads_what_was_returned(reply, tmp_path):
    store = tmp_path / "s.sqlite"
    async with serving(lambda *_: reply) as (url, seen):
        for _ in range(1 if reply is REFUSED else 2):
            stream = vera(url).ask("Is MRN-45 safe?", key="k")
            answer = await stream.pipe(op.redact(MRN, "[id]")).into(store, check=False)
            assert answer.info.question == "Is [id] safe?"
    assert len(seen) == 1
    assert "MRN" not in dump(store)
    assert ssepipe.load(store, "k") == answer


@pytest.mark.parametrize(("reply", "text"), [(BROKEN, "For [id]"), (REFUSED, "")], ids=["broken", "refused"])
async def test_an_error_carries_no_match(reply, text):
    async with serving(lambda *_: reply) as (url, _):
        with pytest.raises(ssepipe.StreamError) as raised:
            [_ async for _ in vera(url).ask("Is MRN-45 safe?").pipe(op.redact(MRN, "[id]"))]
    error = raised.value
    assert error.partial.text == text
    assert "MRN" not in f"{error} {error.args} {getattr(error, 'detail', '')} {error.partial.to_dict()}"


async def test_other_subscribers_keep_the_original():
    async with serving(lambda *_: WHOLE) as (url, _):
        stream = vera(url).ask("MRN-45?", keep_chunks=True)
        await stream.pipe(op.redact(MRN))
        assert (await stream.pipe(op.assemble())).info.question == "MRN-45?"


async def test_a_fallback_replaces_text_that_was_held():
    cut_short = Reply(wire(START, *text_block("Old M", closed=False)), end="cut")
    async with serving(lambda n, _: [cut_short, WHOLE][n]) as (url, _):
        stream = vera(url).ask("q").pipe(ops.catch(lambda *_: vera(url).ask("MRN-45?")))
        answer = await stream.pipe(op.redact(MRN, "[id]"), op.assemble())
    assert (answer.text, answer.info.question) == ("For [id], rest", "[id]?")


@pytest.mark.parametrize(("resumed", "status"), [(WHOLE, "completed"), (Reply(status=204), "incomplete")])
async def test_a_rerun_of_a_cut_answer_fetches_it_and_never_asks_again(resumed, status, tmp_path):
    store = tmp_path / "s.sqlite"
    cut_short = Reply(wire(START, KNOWN, *text_block("For MRN-1", closed=False)), end="cut")
    async with serving(lambda n, _: [cut_short, resumed][n]) as (url, seen):
        for _ in range(2):
            answer = await vera(url).ask("MRN-45?", key="k").pipe(op.redact(MRN, "[id]")).into(store, check=False)
    assert [method for method, *_ in seen] == ["POST", "GET"]
    assert (answer.status, answer.text) == (status, "For [id], rest" if resumed is WHOLE else "For [id]")
    assert (answer.info.question, ssepipe.load(store, "k")) == ("[id]?", answer)
    assert "MRN" not in dump(store)


@pytest.mark.parametrize("ascii_only", [True, False])
def test_escapes_in_json_that_is_sent_as_text_hide_no_match(ascii_only):
    def arguments(name, record):
        return json.dumps({"note": f'🦉 "{name}"\n{record}\\'}, ensure_ascii=ascii_only)

    broken = {**tool("save", arguments("Müller", "MRN-12")[:-2]), "type": "tool-input-error", "errorText": "Cut"}
    output = {"type": "tool-output-available", "toolCallId": "call-1", "output": arguments("Müller", "MRN-12")}
    seen = redacted(broken, output, pattern=r"Müller|\bMRN-\d+", dialect="ai-sdk")
    assert (seen[1].input, seen[2].output) == (arguments("[id]", "[id]")[:-2], arguments("[id]", "[id]"))


async def test_the_cause_of_an_error_carries_no_match():
    with RawServer(whole(b'{"error": {"message": "Not MRN-1", "code": "MRN-2"}}', 429)) as server:
        stream = ssepipe.OpenAIChat("small", base_url=server.url, retry=QUICK).ask("Why?")
        with pytest.raises(ssepipe.Refused) as caught:
            await stream.pipe(op.redact(MRN, "[id]"), op.assemble())
    cause = caught.value.__cause__
    assert (cause.code, cause.detail["error"]["message"]) == ("[id]", "Not [id]")
    assert caught.value.partial.timeline
    assert b"MRN" not in pickle.dumps(caught.value)


def test_the_code_of_a_reported_error_carries_no_match():
    stages = op.frame(), op.decode("openai-chat"), op.redact(MRN, "[id]"), op.assemble(check=False)
    (answer,), _ = collect([wire({"error": {"message": "No", "code": "MRN-1"}})], *stages)
    assert (answer.info.error_code, "MRN" in answer.error) == ("[id]", False)
