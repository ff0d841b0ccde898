"""Made-up turns of a model."""

from ssepipe.testing.builders import Script, answer, cited, reasoning, tool
from ssepipe.testing.sample_text import seeded, shreds, streamed, title


def sample_turn(seed: int, question: str, *, has_tool_result: bool) -> Script:
    rng = seeded(seed, question)
    thinking = reasoning(*shreds(rng, "A short reply with two sources should answer this."))
    if "[tool]" in question and not has_tool_result:
        return answer(thinking, tool("search", {"query": title(question), "limit": 10}, id="call_1"))

    opening = streamed(rng, f"**Sample data.** This made-up reply answers: *{title(question)}*\n\n", "text-1")
    if "[error]" in question:
        return [{"type": "start"}, *thinking, *opening, {"type": "error", "errorText": "The sample model failed."}]
    for mark, reason in (("[length]", "length"), ("[stop]", "content-filter")):
        if mark in question:
            return answer(thinking, opening, reason=reason)
    return answer(
        thinking,
        opening,
        cited(f"Seedlings 🌱 grow best at {rng.randint(18, 24)} °C.", "https://example.com/seeds", "Sample seeds"),
        " ",
        cited(f"They need {rng.randint(2, 9)}0 µl of water an hour.", "https://example.org/water", "Sample water"),
        streamed(rng, "\n\nDo not water them more often than that.", "text-2"),
    )
