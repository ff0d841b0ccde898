"""What each frame of an answer becomes."""

import pytest

import ssepipe
from ssepipe import operators
from ssepipe.operators.dialects.vera import Suggestions, Tool, Withheld
from ssepipe.testing import answer, cite, paper, sources, text, tool

GUIDELINE = paper(
    5,
    "Sample guideline",
    firstAuthor="Placeholder A",
    journal="Sample Journal",
    year="2019",
    doi="10.5555/sample.1",
    isGuideline=True,
    evidenceStrength="High",
)
DRUG = {"sourceId": 7, "kind": "drug", "title": "Examplecillin"}


def calculator(source_id, title):
    return {"sourceId": source_id, "kind": "calculator", "title": title}


def tag(source_id):
    return f'<calculator index="{source_id}"/>'


def medcalc(number, title=None):
    return tool("medcalc", output=title and {"calcId": f"calc{number}", "title": title}, id=f"medcalc-{number}")


def claims(cited):
    return [(c.claim, [source.source_id for source in c.sources]) for c in cited.citations]


async def test_request(server, vera):
    await vera.ask("Dose?").result()
    await vera.ask("Dose?", tools=[Tool.DRUG, "medcalc"], suggestions=True).result()
    await vera.ask("Dose?", tools="drug").result()
    await vera.ask("Dose?", tools=[], stream=False).result()
    assert {(r.method, r.path, r.headers["x-api-key"]) for r in server.requests} == {
        ("POST", "/api/chat/v3", server.api_key)
    }
    assert [request.json for request in server.requests] == [
        {"question": "Dose?"},
        {"question": "Dose?", "tools": ["drug", "medcalc"], "suggestions": True},
        {"question": "Dose?", "tools": ["drug"]},
        {"question": "Dose?", "tools": [], "stream": False},
    ]


def test_fingerprint_covers_what_changes_the_question():
    def fingerprint(question="Dose?", **options):
        return ssepipe.Vera("a key", "http://127.0.0.1").ask(question, **options).info.fingerprint

    changes = [{}, {"question": "Other?"}, {"thread_id": "t"}, {"tools": []}, {"tools": "drug"}, {"suggestions": True}]
    assert len({fingerprint(**change) for change in changes}) == len(changes)
    assert fingerprint() == fingerprint(stream=False)
    assert fingerprint(tools=["drug", "medcalc"]) == fingerprint(tools=["medcalc", "drug"])


async def test_ids(server, vera):
    server.add_answer([{"type": "start", "messageId": "m1"}, *text("Rest."), {"type": "finish"}])
    stream = vera.ask("Dose?")
    early = await stream.connected()
    result = await stream.result()
    assert (result.message_id, result.protocol_version) == ("m1", "v1")
    assert early.thread_id == result.thread_id == server.answers[0].thread_id
    assert early.request_id == result.request_id
    assert result.request_id.startswith("req_")


async def test_text_blocks_of_several_steps_are_one_answer(read):
    steps = [{"type": "finish-step"}, {"type": "start-step"}]
    result = await read(answer(text("One ", "gram. "), steps, text("With food.", id="text-2")))
    assert (result.status, result.text, result.problems) == ("completed", "One gram. With food.", [])


async def test_error_frame(server, vera):
    failure = {"type": "error", "errorText": "upstream_error - request a1b2c3d4"}
    server.add_answer([{"type": "start", "messageId": "m1"}, *text("Take"), failure])
    with pytest.raises(ssepipe.Failed, match="request a1b2c3d4") as caught:
        await vera.ask("Dose?").result()
    error = caught.value
    assert (error.code, error.partial.text, len(server.requests)) == ("upstream_error", "Take", 1)
    assert (error.thread_id, error.message_id, error.protocol_version) == (server.answers[0].thread_id, "m1", "v1")
    assert error.request_id.startswith("req_")


async def test_abort(vera):
    with pytest.raises(ssepipe.Cancelled):
        await vera.ask("Dose? [abort]").result()


async def test_stop_is_declined(read):
    result = await read(answer(tool("stop")))
    assert (result.status, result.text, result.problems) == ("declined", "", [])


async def test_typed_sources(read):
    later = {"sourceId": 9, "kind": "trial", "title": "A trial", "phase": 3}
    graded = paper(10, evidenceStrength="Very Low")
    result = await read(answer(sources(GUIDELINE, DRUG, calculator(8, "Score"), later, graded), "Rest."))
    guideline, drug, score, trial, weak = result.sources
    assert [type(s) for s in (guideline, drug, score, trial)] == [
        ssepipe.Paper,
        ssepipe.Drug,
        ssepipe.Calculator,
        ssepipe.Source,
    ]
    assert (guideline.first_author, guideline.journal, guideline.year) == ("Placeholder A", "Sample Journal", "2019")
    assert (guideline.url, guideline.is_guideline) == ("https://doi.org/10.5555/sample.1", True)
    assert guideline.evidence_strength is ssepipe.EvidenceStrength.HIGH
    assert (drug.title, drug.url, drug.is_guideline, drug.evidence_strength) == ("Examplecillin", None, None, None)
    assert (trial.kind, trial.extra) == ("trial", {"phase": 3})
    assert (weak.evidence_strength, weak.evidence_strength.known) == ("Very Low", False)


@pytest.mark.parametrize(
    ("doi", "url"),
    [
        ("doi:10.5555/a", "https://doi.org/10.5555/a"),
        ("https://doi.org/10.5555/a", "https://doi.org/10.5555/a"),
        ("10.5555/a(1)<b>#?", "https://doi.org/10.5555/a%281%29%3Cb%3E%23%3F"),
        ("javascript:alert(1)", None),
        (12, None),
    ],
)
def test_doi_links(doi, url):
    assert ssepipe.Source.from_wire(paper(1, doi=doi)).url == url


async def test_sources_may_repeat_and_come_late(read):
    result = await read(answer(sources(GUIDELINE), cite("Rest", 5, 7), sources(GUIDELINE, DRUG, id="sources-2")))
    assert [source.source_id for source in result.sources] == [5, 7]
    assert claims(result) == [("Rest", [5, 7])]


async def test_citation_forms(read):
    markup = '{0}cite index="5-1">One</cite>. {0}cite index="5-2, 6-1">Two</cite>. Three.{0}cite index="7-1..7-3"/>'
    result = await read(answer(sources(GUIDELINE, paper(6), DRUG), text(*markup.format("<"))))
    assert result.text == "One. Two. Three."
    assert claims(result) == [("One", [5]), ("Two", [5, 6]), ("Three.", [7])]
    assert [(c.start, c.end) for c in result.citations] == [(0, 3), (5, 8), (10, 16)]


async def test_invented_index(read, vera):
    assert (await vera.ask("Dose? [invented]").result()).invented_count == 1
    result = await read(answer(sources(GUIDELINE), f"{cite('Rest', 99)} and {cite('drink', 5, 98)}.{tag(97)}"))
    assert (result.text, claims(result), result.cards) == ("Rest and drink.", [("drink", [5])], [])
    assert (result.invented_count, result.unresolved_ids) == (3, [])


async def test_passages(read):
    markup = '<guideline>A.</guideline> <guideline authority="x-y">B.</guideline> <drug>C.</drug> <later>D.</later>'
    result = await read(answer(markup))
    assert result.text == "A. B. C. D."
    assert [(p.start, p.end, p.text, p.kind, p.authority) for p in result.passages] == [
        (0, 2, "A.", "guideline", None),
        (3, 5, "B.", "guideline", "x-y"),
        (6, 8, "C.", "drug", None),
    ]


@pytest.mark.parametrize("kind", ["patientHandout", "priorAuth"])
async def test_a_document_is_the_answer(read, kind):
    result = await read(answer(tool(kind, {"title": "Your guide", "content": "Rest if eGFR <30."})))
    (document,) = result.documents
    assert (document.kind, document.title, document.content) == (kind, "Your guide", "Rest if eGFR <30.")
    assert (result.status, result.text, result.problems) == ("completed", "", [])


async def test_markup_in_a_document(read):
    content = f"<drug>Take {cite('one', 7)}</drug> and {cite('rest', 99)}."
    result = await read(answer(tool("patientHandout", {"title": cite("Guide", 7), "content": content}), sources(DRUG)))
    (document,) = result.documents
    assert document.fields == {"title": document.title, "content": document.content}
    assert result.tool_calls[0].input == result.message.parts[1]["input"] == document.fields
    assert (document.title, document.content) == ("Guide", "Take one and rest.")
    assert (claims(document), document.citations[0].start, result.invented_count) == ([("one", [7])], 5, 1)


async def test_a_document_of_another_shape_keeps_its_words(read):
    letter = {"drugName": "Examplecillin", "tried": ["A", {"name": cite("B", 7)}], "days": 0}
    (document,) = (await read(answer(sources(DRUG), tool("priorAuth", letter)))).documents
    assert (
        document.content == "**Drug name**\n\nExamplecillin\n\n**Tried**\n\n- A\n- **Name**\n  \n  B\n\n**Days**\n\n0"
    )
    assert claims(document) == [("B", [7])]


async def test_an_empty_answer_is_reported(read):
    result = await read(answer(tool("patientHandout")))
    assert result.problems == [f"Vera finished with no text, document or card (request {result.request_id})"]


SCORES = sources(calculator(1, "CHA₂DS₂-VASc"), calculator(2, "Wells"))


@pytest.mark.parametrize(
    ("calls", "markup", "cards"),
    [
        ([medcalc(1, "Wells")], f"ab{tag(2)}c", [(2, 2, "calc1")]),
        ([medcalc(1)], f"a{tag(1)}", [(1, 1, None)]),
        ([medcalc(1)], "a", []),
        ([medcalc(1, "Wells")], "a", [(None, 2, "calc1")]),
        ([medcalc(1, "wells"), medcalc(2, "CHA2DS2 VASc")], f"{tag(1)}a{tag(2)}", [(0, 1, "calc2"), (1, 2, "calc1")]),
        ([medcalc(1), medcalc(2, "Other name")], f"{tag(2)}a{tag(1)}", [(0, 2, "calc2"), (1, 1, None)]),
        ([medcalc(1, "Wells"), medcalc(2, "Wells")], f"{tag(2)}a{tag(2)}", [(0, 2, "calc1"), (1, 2, "calc2")]),
        ([medcalc(1, "Wells")], f"a{tag(1)}", [(1, 1, None), (None, 2, "calc1")]),
        ([medcalc(1, "Other name")], f"{tag(1)}a{tag(2)}", [(0, 1, None), (1, 2, None), (None, None, "calc1")]),
        ([medcalc(1, "Wells")[1:]], f"a{tag(2)}", [(1, 2, "calc1")]),
    ],
    ids=[
        "placed",
        "no output",
        "no output and no tag",
        "no tag",
        "by title",
        "by order",
        "called twice",
        "another calculator's output",
        "ambiguous",
        "named by its id alone",
    ],
)
async def test_cards(read, calls, markup, cards):
    result = await read(answer(*calls, SCORES, markup))
    found = [(c.offset, c.source and c.source.source_id, c.output and c.output["calcId"]) for c in result.cards]
    assert found == cards


@pytest.mark.parametrize("after_finish", [False, True])
async def test_suggestions(server, vera, after_finish):
    script = answer("Rest.")
    frame = {"type": "data-suggestions", "data": {"question_2": "B?", "question_1": "A?", "question_3": "C?"}}
    script.insert(len(script) if after_finish else -1, frame)
    server.add_answer(script)
    stream = vera.ask("Dose?", suggestions=True)
    assert [chunk.questions async for chunk in stream if isinstance(chunk, Suggestions)] == [["A?", "B?", "C?"]]
    assert (await stream.result()).suggestions == ["A?", "B?", "C?"]


@pytest.mark.parametrize(("sent", "status"), [(1, "incomplete"), (2, "incomplete"), (3, "completed")])
async def test_text_after_the_finish_needs_an_end_of_its_own(read, sent, status):
    late = [{"type": "text-start"}, {"type": "text-delta", "delta": " Do not"}, {"type": "text-end"}]
    result = await read([*answer("Rest."), *({"id": "late", **chunk} for chunk in late[:sent])])
    assert (result.status, result.text) == (status, "Rest." if sent == 1 else "Rest. Do not")


@pytest.mark.parametrize("last", [{"type": "text-end", "id": "a"}, {"type": "text-end", "id": "c"}, {"type": "finish"}])
async def test_nothing_else_ends_a_part_that_opened_after_the_finish(read, last):
    late = [{"type": "text-start", "id": "a"}, {"type": "text-start", "id": "b"}]
    assert (await read([*answer("Rest."), *late, last])).status == "incomplete"


async def test_mistyped_suggestions_do_not_cost_the_answer(read):
    result = await read(answer("Rest.", {"type": "data-suggestions", "data": ["A?"]}))
    assert (result.status, result.suggestions, len(result.problems)) == ("completed", [], 1)


CALL = {"toolCallId": "medcalc-9", "toolName": "medcalc"}
WITHHELD = [
    {"type": "reasoning-start", "id": "SECRET"},
    {"type": "reasoning-delta", "id": "r", "delta": "SECRET"},
    {"type": "reasoning-end", "id": "SECRET"},
    {"type": "tool-input-start", **CALL, "title": "SECRET"},
    {"type": "tool-input-delta", **CALL, "inputTextDelta": "SECRET"},
    {"type": "tool-input-error", **CALL, "input": "SECRET", "errorText": "SECRET"},
    {"type": "tool-output-error", **CALL, "errorText": "SECRET"},
    {"type": "tool-input-available", "toolCallId": "call_1", "toolName": "retrieve", "input": "SECRET"},
    {"type": "tool-output-available", "toolCallId": "drug-1", "output": "SECRET"},
    {"type": "data-thread-id", "data": "SECRET"},
    {"type": "tool-approval-request", **CALL, "approvalId": "SECRET"},
    {"type": "tool-output-denied", "toolCallId": "SECRET"},
    {"type": "source-url", "sourceId": "s", "url": "SECRET"},
    {"type": "source-document", "sourceId": "s", "mediaType": "text/plain", "title": "SECRET"},
    {"type": "file", "url": "SECRET", "mediaType": "text/plain"},
    {"type": "message-metadata", "messageMetadata": "SECRET"},
    {"type": "data-langfuse-trace-id", "data": "SECRET"},
    {"type": "data-ast-patch", "data": "SECRET"},
]


async def check_withheld(server, vera, script, kinds):
    server.add_answer(script)
    stream = vera.ask("Dose?")
    chunks = [chunk async for chunk in stream]
    result = await stream.result()
    assert (result.status, result.text) == ("completed", "Rest.")
    assert "SECRET" not in repr([chunks, [c.raw for c in chunks], result.message.to_dict(), result.problems])
    assert [chunk.kind.split()[0] for chunk in chunks if isinstance(chunk, Withheld)] == kinds
    for kind, problem in zip(kinds, result.problems, strict=True):
        assert kind in problem and result.request_id in problem
    return result


@pytest.mark.parametrize("frame", WITHHELD, ids=lambda frame: frame["type"])
async def test_withheld_frames(server, vera, frame):
    result = await check_withheld(server, vera, answer(frame, frame, "Rest."), [frame["type"]])
    assert [part["type"] for part in result.message.parts] == ["step-start", "text"]


async def test_a_broken_withheld_frame_does_not_cost_the_answer(server, vera):
    await check_withheld(server, vera, answer({"type": "reasoning-delta", "delta": 5}, "Rest."), ["reasoning-delta"])


async def test_a_lookup_is_withheld_whatever_its_id(server, vera):
    script = answer(tool("drug", "SECRET", "SECRET", id="call_1"), "Rest.")
    await check_withheld(server, vera, script, ["tool-input-available", "tool-output-available"])


async def test_provider_metadata_is_stripped(server, vera):
    script = answer(sources(DRUG), medcalc(1, "Wells"), cite("Rest.", 7))
    marked = [{**chunk, "providerMetadata": {"p": {"id": "SECRET"}}} for chunk in script]
    result = await check_withheld(server, vera, marked, ["providerMetadata"])
    assert (claims(result), result.cards[0].title) == ([("Rest.", [7])], "Wells")


async def test_a_new_tool_or_frame_is_kept(read):
    result = await read(answer(tool("later", {"a": 1}, {"b": 2}), {"type": "data-later", "data": 1}, "Rest."))
    assert [(call.name, call.output) for call in result.tool_calls] == [("later", {"b": 2})]
    assert ({"type": "data-later", "data": 1} in result.message.parts, result.problems) == (True, [])


async def test_a_pipeline_of_ones_own_gets_the_same(server, vera):
    question = {"question": "Dose? [withheld]", "tools": ["medcalc"], "suggestions": True}
    expected = await vera.ask(**question).result()
    result = await ssepipe.from_http(f"{server.url}/api/chat/v3", headers=vera.headers, json=question).pipe(
        operators.frame(),
        operators.decode("vera"),
        operators.dialects.vera.withhold(),
        operators.resolve_citations(),
        operators.assemble(),
    )
    assert (result.text, result.cards, result.suggestions) == (expected.text, expected.cards, expected.suggestions)
    assert result.cards[0].output and len(result.suggestions) == 3 and result.request_id in result.problems[0]
