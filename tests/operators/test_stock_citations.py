import io

import attrs
import pytest
import reactivex
from reactivex import operators as ops
from support.model_events import claims, read, sse

import ssepipe
from ssepipe import operators as op

PAGE = {"type": "source", "sourceType": "url", "id": "c1", "url": "https://a.test"}
FILE = {"type": "source", "sourceType": "document", "id": "c2", "mediaType": "text/plain", "title": "Notes"}


async def cited(text, *citations):
    return await read("ai-sdk", *events(text, *citations))


def events(text, *citations):
    return (
        {"type": "start"},
        {"type": "text-start", "id": "0"},
        {"type": "text-delta", "id": "0", "delta": text},
        {"type": "text-end", "id": "0", "citations": citations},
        {"type": "source-url", "sourceId": "s1", "url": "https://a.test"},
        {"type": "finish"},
    )


@pytest.mark.parametrize(
    ("text", "start", "end", "claim"),
    [
        ("Hi. Owls hunt. Bye now.", 4, 14, "Owls hunt."),
        ("🦉🦉 Hi. Owls hunt. Goodbye now.", 7, 17, "Owls hunt."),
        ("🦉🦉 Hi. Owls hunt. Goodbye now.", 9, 19, "Owls hunt."),
        ("🦉🦉 Hi. Owls hunt. Goodbye now.", 13, 23, "Owls hunt."),
        ("Hi. Owls hunt. ([a](https://a.test))", 15, 36, "Owls hunt."),
        ("Hi. Owls hunt.", None, None, "Hi. Owls hunt."),
        ("Hi. Owls hunt.", 4, 99, "Hi. Owls hunt."),
    ],
)
async def test_the_claim(text, start, end, claim):
    result = await cited(text, {"source": PAGE, "startIndex": start, "endIndex": end})
    assert claims(result) == [(claim, ["https://a.test"])]


async def test_sources_share_a_claim_and_are_listed_once():
    result = await cited("Owls hunt.", {"source": PAGE}, {"source": FILE}, {"source": None})
    assert claims(result) == [("Owls hunt.", ["https://a.test", "Notes"])]
    assert [source.source_id for source in result.sources] == ["s1", "c2"]


def replacing(old, new):
    def change(chunk):
        is_text = isinstance(chunk, ssepipe.TextDelta)
        return attrs.evolve(chunk, delta=chunk.delta.replace(old, new)) if is_text else chunk

    return ops.map(change)


SOURCES = {
    "stream": lambda body: ssepipe.replay(io.BytesIO(body), "ai-sdk"),
    "decoded": lambda body: reactivex.of(body).pipe(op.frame(), op.decode()),
    "deduped": lambda body: reactivex.of(body).pipe(op.frame(), op.decode(), op.dedupe_by_cursor()),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ([op.redact(r"\d+", "N")], ["Owls hunt N mice.", "Bats fly."]),
        ([op.redact(r"MRN-\d+", "🦉")], ["Owls hunt 3 mice.", "Bats fly."]),
        ([replacing("MRN-1234567", "X")], ["Owls hunt 3 mice.", "Bats fly."]),
        ([replacing("MRN-1234567", "X"), op.redact("mice", "voles")], ["Owls hunt 3 voles.", "Bats fly."]),
        ([replacing("Owls hunt", "Cats eat")], ["Bats fly."]),
    ],
)
async def test_citations_stay_on_their_words_when_the_text_changes(source, operators, expected, tmp_path):
    spans = [{"source": PAGE, "startIndex": start, "endIndex": end} for start, end in [(17, 34), (35, 44)]]
    body = sse(*events("For MRN-1234567. Owls hunt 3 mice. Bats fly. That is all for now.", *spans))
    assembled = await SOURCES[source](body).pipe(*operators, op.assemble())
    stored = await ssepipe.Stream.of_chunks(SOURCES[source](body).pipe(*operators)).into(tmp_path / "a.sqlite")
    for result in (assembled, stored, ssepipe.load(tmp_path / "a.sqlite", stored.stream_id)):
        assert claims(result) == [(claim, ["https://a.test"]) for claim in expected]
        assert len(result.problems) == 2 - len(expected)
