"""The citations of the model APIs in the exports."""

import io
import json

import pytest
from support.answers import VIEWS, as_html, footnotes, text_of

import ssepipe
from ssepipe.cli.plain import plain_text
from ssepipe.testing import answer, cited

PAGES = [f"https://{name}.example/page" for name in ("a", "b", "c")]


async def searched(text):
    """An answer that lists what its search found, and cites by markers in its text."""
    choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    chunk = {"id": "1", "object": "chat.completion.chunk", "citations": PAGES, "choices": [choice]}
    capture = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    return await ssepipe.replay(io.BytesIO(capture.encode()), "openai-chat").result()


@pytest.mark.parametrize("client", ["OpenAIChat", "OpenAIResponses", "Anthropic", "Gemini"])
async def test_a_footnote_follows_its_claim_and_names_its_page(sse_server, client):
    sse_server.add_answer(answer("Für Sie 🌱. ", cited("Rest helps.", PAGES[0], "On rest"), " Then go."))
    result = await getattr(ssepipe, client)("model").ask("Why?").result()
    assert "Rest helps.[^1]" in result.to_markdown()
    assert result.to_markdown().endswith(f"[^1]: On rest. Web page. <{PAGES[0]}>\n")
    assert [footnotes(view(result)) for view in VIEWS] == [[1]] * 3
    [item] = json.loads(result.to_csl_json())
    assert (item["type"], item["title"], item["URL"]) == ("webpage", "On rest", PAGES[0])


async def test_our_numbers_replace_the_services_markers_and_nothing_else():
    result = await searched("Rest[3]. Drink [1][3][9].")
    assert result.to_markdown().startswith("Rest[^1]. Drink[^1][^2][9].\n")
    assert plain_text(result).startswith("Rest [1]. Drink [1][2][9].\n")


async def test_search_results_that_no_claim_cites_are_not_passed_off_as_its_sources():
    result = await searched("Rest[3].")
    assert result.to_markdown() == f"Rest[^1].\n\n[^1]: c.example. Web page. <{PAGES[2]}>\n"
    assert "2 sources found but not cited" in text_of(as_html(result))
    assert len(json.loads((await searched("Rest.")).to_csl_json(cited_only=True))) == 3
