import pytest
from support.model_events import claims, read

PAGE = {"type": "source", "sourceType": "url", "id": "c1", "url": "https://a.test"}
FILE = {"type": "source", "sourceType": "document", "id": "c2", "mediaType": "text/plain", "title": "Notes"}


async def cited(text, *citations):
    return await read(
        "ai-sdk",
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
