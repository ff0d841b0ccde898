"""Checks a UI message against the `Result` that it should show."""


def text_of(message):
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text")


def citations_of(message):
    """Each claim, cut out as JavaScript would, with the id of one of its sources."""
    return [
        (
            part["text"].encode("utf-16-le")[2 * cited["startIndex"] : 2 * cited["endIndex"]].decode("utf-16-le"),
            cited["source"]["id"],
        )
        for part in message["parts"]
        for cited in part.get("citations", ())
    ]


def assert_shows(message, result):
    assert text_of(message) == result.text
    assert citations_of(message) == [(c.claim, str(s.source_id)) for c in result.citations for s in c.sources]
    sources = [part["sourceId"] for part in message["parts"] if part["type"].startswith("source-")]
    assert sorted(sources) == sorted(str(source.source_id) for source in result.sources)
    calls = [part for part in message["parts"] if "toolCallId" in part]
    assert [(c["state"], c.get("input"), c.get("output")) for c in calls] == [
        (c.state, c.input, c.output) for c in result.tool_calls
    ]
