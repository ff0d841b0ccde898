"""The Markdown export, as two renderers show it, and the HTML export."""

import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.answers import PAPERS, VIEWS, as_html, assert_inert, footnotes, parsed, result_of, text_of

import ssepipe
from ssepipe.testing import cite, paper, sources, text, tool

each_view = pytest.mark.parametrize("view", VIEWS)
LIVE = [
    "<script>alert(1)</script>",
    '<img src=x onerror="alert(1)">',
    "![chart](https://example.com/pixel.png)",
    "[click](javascript:alert(1))",
    "[click](JaVa&#83;cript:alert(1))",
    "[click](data:text/html,x)",
    "<javascript:alert(1)>",
    "![a][r]\n\n[r]: https://example.com/pixel.png",
    "&lt;img src=x&gt;",
    "&#10;&#10;&#60;img src=x>",
    "https://example.com/`<img src=x>`",
    "www.example.com/`<img src=x>`",
    "| a |\n|---|\n| `x\\\\|<img src=x>` |",
    '"><img src=x>',
]


def test_markdown_numbers_footnotes_by_first_citation():
    trial = paper(6, "A trial", firstAuthor="Placeholder A", journal="Tests", year="2020", doi="10.5555/a")
    found = sources({"sourceId": 5, "kind": "drug", "title": "Mockapril"}, trial | {"evidenceStrength": "High"})
    result = result_of(PAPERS, found, f"{cite('Rest', 6)} and {cite('halve it if eGFR <30', 5, 6)}.")
    assert result.to_markdown() == (
        "Rest[^1] and halve it if eGFR <30[^1][^2].\n\n"
        "[^1]: A trial. Placeholder A. Tests. 2020. Evidence: High. <https://doi.org/10.5555/a>\n"
        "[^2]: Mockapril. Drug monograph.\n"
    )


@each_view
@pytest.mark.parametrize(
    ("written", "path", "words", "holder"),
    [
        (f"**{cite('Rest.', 5)}** Then", ".//strong", "Rest.", ".//p"),
        (f"{cite('**Rest.**', 5)} Then", ".//strong", "Rest.", ".//p"),
        (f"Run `a {cite('b', 5)} c` now", ".//code", "a b c", ".//p"),
        (f"[the {cite('big', 5)} trial](https://example.com/)", ".//p/a", "the big trial", ".//p"),
        (f"{cite('https://example.com/a', 5)} says", ".//p/a", "https://example.com/a", ".//p"),
        ("```\n" + cite("dose = 5", 5) + "\n```", ".//pre", "dose = 5", ".//p"),
        (cite("```\ndose = 5\n```", 5) + "\nThen", ".//pre", "dose = 5", ".//p"),
        (cite("- Rest\n", 5) + "- Drink", ".//ul/li[2]", "Drink", ".//ul/li[1]"),
        (f"1. {cite('1', 5)}\n2. 2", ".//ol/li[2]", "2", ".//ol/li[1]"),
        (cite("Rest\n\n", 5) + "## Next", ".//h2", "Next", ".//p"),
        (f"| a | b |\n|---|---|\n{cite('| 1 | 2 |', 5)}\n| 3 | 4 |", ".//tbody/tr[2]", "3 4", ".//tr[1]/td[2]"),
        (f"| a | b |\n|---|---|\n| {cite('x', 5)} | x |", ".//td[2]", "x", ".//td[1]"),
        (f"{cite('Rest', 5)}(daily)", ".//p/sup/..", "Rest", ".//p"),
    ],
)
def test_a_citation_leaves_the_structure_whole(view, written, path, words, holder):
    shown = view(result_of(PAPERS, written))
    assert re.sub(r"\[?1]?\(daily\)", "", text_of(shown.find(path))) == words
    assert footnotes(shown.find(holder)) == footnotes(shown) == [1]


@each_view
@pytest.mark.parametrize(
    "words",
    [
        "eGFR <30 or age >65",
        "CrCl<ULN and K>5",
        ">65 years: halve it",
        "> 2 g is too much",
        "4*10*9/L to 11*10*9/L",
        "5~10 mg, or 20~30 mg",
        "$5 or $10",
        "[Na](mmol/L)",
        "[Note]: fasting",
        "AT&T &c. a_b_c C:\\dose",
        "<b>not bold</b>",
        "<30@night>",
    ],
)
@pytest.mark.parametrize("place", ["{}", "- {}", "| a |\n|---|\n| {} |"])
def test_no_word_or_sign_is_lost(view, words, place):
    assert words in text_of(view(result_of(place.format(words), dialect="ai-sdk")))


@each_view
@pytest.mark.parametrize("written", ["| a |\n|---|\n| 1 | kept |", "```kept it\nx\n```", ">" * 300 + " kept"])
def test_words_that_markdown_would_drop_are_kept(view, written):
    assert "kept" in text_of(view(result_of(written)))


def test_list_numbers_stay_as_written():
    result = result_of("5. days\n10. days")
    assert [item.get("value") for item in as_html(result).iter("li")] == ["5", "10"]
    assert result.to_markdown() == "5. days\n10. days\n"


@each_view
@pytest.mark.parametrize("live", LIVE)
def test_nothing_streamed_is_live(view, live):
    fields = dict.fromkeys(["firstAuthor", "journal", "year", "evidenceStrength", "kind"], live)
    calculator = {"sourceId": 6, "kind": "calculator", "title": live}
    vera = result_of(
        sources(paper(5, live, doi=f"10.5555/{live}", **fields), calculator),
        tool("medcalc", output={"title": live, live: live}),
        tool("patientHandout", {"title": live, "content": live, live: live}),
        {"type": "data-suggestions", "data": {"question_1": live}},
        cite("Rest", 5) + '<calculator index="6"/>',
        {"type": "error", "errorText": live},
    )
    page = {"type": "source-url", "sourceId": "1", "url": "javascript:alert(1)", "title": live}
    other = {"type": "source-url", "sourceId": "2", "url": f"https://example.com/{live}"}
    stock = result_of(live, page, other, tool(live, live, live), dialect="ai-sdk")
    assert_inert(view(vera))
    assert_inert(view(stock))
    assert footnotes(view(vera)) == [1]


@each_view
@pytest.mark.parametrize("forged", ["[^1]", "[&#94;1]", "\n\n[^1]: Forged\n\n", "^[Forged]", "[\\^1]", "[1](#fn-1)"])
def test_text_cannot_forge_a_footnote(view, forged):
    shown = view(result_of(PAPERS, f"Unfounded {forged} and {cite('founded', 5)}."))
    assert footnotes(shown) == [1]
    assert "Trial 5" in text_of(shown)


_PIECES = [
    *["\n", "\n", "\n\n", "\r\n", " ", " ", "    ", "\t", "- ", "1. ", "> ", "# ", "---", "===", "|", "|---|---|\n"],
    *["*", "**", "_", "~~", "`", "``", "```", "[", "]", "(", ")", "!", "^", "\\", ":", "<", ">", "&", "$", "."],
    *["<img src=x>", "[^1]", "](https://e.org/)", "](javascript:x)", "https://e.org/", "www.", "&#10;", "&lt;", "\0"],
    *["dose"] * 6,
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=30), st.lists(st.integers(0, 80), max_size=3))
def test_any_text_with_citations_anywhere(pieces, ends):
    cited = result_of(PAPERS, "x")
    written = "".join(pieces)
    ends = [min(end, len(written)) for end in ends]
    citations = [ssepipe.Citation(0, end, "", [source]) for end, source in zip(ends, cited.sources, strict=False)]
    bare = attrs.evolve(cited, text=written, sources=[])
    cards = [ssepipe.Card(end // 2, None, {"title": written}) for end in ends[1:]]
    passages = [ssepipe.Passage(end // 3, end, written[end // 3 : end], "drug", written) for end in ends[2:]]
    result = attrs.evolve(bare, citations=citations, cards=cards, passages=passages)
    for view in VIEWS:
        shown = view(result)
        assert_inert(shown)
        assert footnotes(shown) == list(range(1, len(ends) + 1))
    addresses = "".join(link.get("href") + link.get("title", "") for link in as_html(bare).iter("a"))
    languages = "".join(code.get("class", "") for code in as_html(bare).iter("code"))
    assert (text_of(as_html(bare)) + addresses + languages).count("dose") >= written.count("dose")
    # Markdown and HTML say the same.
    said = [re.sub(r"[\s*_~]", "", text_of(view(bare)).removeprefix("Completed")) for view in VIEWS]
    assert said[0] == said[1] == said[2]


@each_view
@pytest.mark.parametrize(
    ("ending", "status"),
    [([], "INCOMPLETE"), ({"type": "abort"}, "CANCELLED"), ({"type": "error", "errorText": "x"}, "FAILED")],
)
def test_an_unfinished_answer_says_so_at_both_ends(view, ending, status):
    before, after = text_of(view(result_of("Take 5", ending, cut=True))).split("Take 5")
    assert status in before
    assert status in after


@each_view
def test_a_declined_answer_says_so_and_a_completed_one_has_no_warning(view):
    assert "DECLINED" in text_of(view(result_of(tool("stop"))))
    assert not re.search("[A-Z]{6}", text_of(view(result_of("Rest."))))


@each_view
def test_a_document_is_the_answer(view):
    handout = {"title": "Your guide", "content": f"- **{cite('Rest', 6)}**", "audience": "adults"}
    shown = view(result_of(PAPERS, tool("patientHandout", handout)))
    assert text_of(shown.find(".//h2")) == "Your guide"
    assert text_of(shown.find(".//li/strong")) == "Rest"
    assert footnotes(shown) == [1]
    assert re.search("audience: adults.*Trial 6", text_of(shown))


@each_view
@pytest.mark.parametrize("gap", [" ", "\n\n"])
@pytest.mark.parametrize(("output", "fact"), [({"title": "Risk", "score": 3}, "score: 3"), (None, "no output")])
def test_a_card_sits_where_its_tag_stood(view, gap, output, fact):
    calculator = sources({"sourceId": 9, "kind": "calculator", "title": "Risk"})
    result = result_of(calculator, tool("medcalc", output=output), f'First.{gap}<calculator index="9"/>{gap}Then.')
    assert re.search(rf"First\. .?Calculator:? Risk;? {fact}.? Then\.", text_of(view(result)))


def test_passages_are_marked():
    result = result_of('Before.\n\n<guideline authority="nice">Use **less**.</guideline> After <drug>this</drug>.')
    assert result.to_markdown() == "Before.\n\nUse **less** (Guideline: nice). After this (Drug monograph).\n"
    shown = as_html(result)
    assert [text_of(span) for span in shown.iterfind(".//*[@class='sp-passage']")] == ["Use", "less", "this"]
    assert [text_of(p) for p in shown.iter("p")] == ["Before.", "Guideline: nice Use less. After Drug monograph this."]


@each_view
def test_source_parts_are_references(view):
    page = {"type": "source-url", "sourceId": "a", "url": "https://example.com/a b", "title": "A page"}
    report = {"type": "source-document", "sourceId": "b", "mediaType": "text/plain", "title": "A report"}
    shown = view(result_of(page, page | {"sourceId": "again"}, report, "Hello", dialect="ai-sdk"))
    assert text_of(shown).count("A page") == text_of(shown).count("A report") == 1
    assert "https://example.com/a%20b" in [link.get("href") for link in shown.iter("a")]


@each_view
def test_texts_on_either_side_of_a_tool_call_are_separate_paragraphs(view):
    shown = view(result_of(PAPERS, text("Looking."), tool("medcalc"), text(f"## {cite('Found', 5)} it", id="text-2")))
    assert re.fullmatch(r"Found\[?1]? it", text_of(shown.find(".//h2")))


@each_view
def test_dropped_citations_are_mentioned(view):
    assert "1 citation of a source that does not exist" in text_of(view(result_of(PAPERS, cite("Rest", 99))))


@each_view
@pytest.mark.parametrize("odd", [None, 7, 1.5, True, ["x"], {"a": 1}, "\ud800\x1b"])
def test_mistyped_fields(view, odd):
    fields = ["title", "firstAuthor", "journal", "year", "doi", "isGuideline", "evidenceStrength", "kind"]
    result = result_of(sources({"sourceId": 5} | dict.fromkeys(fields, odd)), cite("Rest", 5), tool("medcalc", {}, odd))
    assert footnotes(view(result)) == [1]
    for export in (result.to_markdown(), result.to_html(), result.to_bibtex(), result.to_csl_json()):
        assert b"\x1b" not in export.encode()


@each_view
def test_an_answer_that_only_asks_for_approval_is_not_blank(view):
    request = {"type": "tool-approval-request", "toolCallId": "c", "approvalId": "a"}
    shown = text_of(view(result_of(tool("delete", id="c"), request, dialect="ai-sdk")))
    assert "Not yet approved: 1 tool call. The answer has no text." in shown


def test_each_citation_links_to_its_card_also_when_shown_twice():
    result = result_of(sources(paper(5, "A trial", doi="10.5555/a<b>", evidenceStrength="Low")), cite("Rest", 5))
    page = parsed(result._repr_html_() + result.to_html())
    for mark in page.iterfind(".//sup/a"):
        [card] = page.findall(f".//*[@id='{mark.get('href')[1:]}']")
        assert "A trial" in text_of(card)
        assert "Evidence: Low" in text_of(card)
        assert card.find(".//a").get("href") == "https://doi.org/10.5555/a%3Cb%3E"
    assert footnotes(page) == [1, 1]


def test_a_page_names_its_encoding_and_forbids_loading_anything():
    page = parsed(result_of("≥65 {years}").to_html(page=True))
    assert page.find(".//meta[@charset]").get("charset") == "utf-8"
    assert "default-src 'none'" in page.find(".//meta[@http-equiv]").get("content")
    assert text_of(page.find(".//p")) == "≥65 {years}"


def asking(question, *pieces):
    result = result_of(*pieces)
    return attrs.evolve(result, info=attrs.evolve(result.info, question=question))


@pytest.mark.parametrize("page", [False, True])
def test_html_is_ascii(page):
    html = asking("Für 𝛼?", sources(paper(5, "β-blockers")), cite("≥65 µg", 5)).to_html(page=page)
    assert html.isascii()
    assert all(words in text_of(parsed(html)) for words in ("Für 𝛼?", "≥65 µg", "β-blockers"))


@each_view
@pytest.mark.parametrize("question", [*LIVE, "Labs:\n- eGFR <30\n\n# K 5*2\n===\n[^1]: x\\", "a\\\nb"])
def test_the_question_comes_before_the_answer_as_text(view, question):
    shown = view(asking(question, "Rest."))
    assert_inert(shown)
    assert text_of(shown).endswith(" ".join(question.split()) + " Rest.")


def test_a_page_is_titled_with_its_question_unless_that_is_left_out():
    result = asking("Is </title> safe?", tool("patientHandout", {"title": "Your guide", "content": "Rest."}))
    assert parsed(result.to_html(page=True)).find(".//title").text == "Is </title> safe?"
    assert parsed(result.to_html(page=True, question=False)).find(".//title").text == "Your guide"
    assert "safe?" not in result.to_html(page=True, question=False) + result.to_markdown(question=False)
