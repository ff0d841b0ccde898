"""Markup never costs or changes a word, in text and in documents, however the deltas are cut."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.offline import cut, result_of
from support.scripted import text_block, wire

from ssepipe.testing import cite, paper, sources

KNOWN, FINISH = sources(paper(1), paper(2)), {"type": "finish"}


def answer(*deltas):
    return result_of(wire({"type": "start"}, KNOWN, *text_block(*deltas), FINISH), "vera")


def handout(**fields):
    call = {"type": "tool-input-available", "toolCallId": "h-1", "toolName": "patientHandout", "input": fields}
    return result_of(wire({"type": "start"}, KNOWN, call, FINISH), "vera")


STRIPPED = {
    "<ul><li>5</li><li>10 mg</li></ul>": "5\n10 mg",
    "<p>Dose 5.</p><p>10 mg</p>": "Dose 5.\n10 mg",
    "<tr><td>5</td><td>.5</td></tr><tr><td>-1</td></tr>": "5 .5\n-1",
    "| <ul><li>5</li><li>10</li></ul> |": "| 5 10 |",
    "a<br >b<hr/>c": "a b\nc",
    "5<new/>10 and<new>more</new>.": "5 10 and more.",
    "<span>5</span><span>10</span> <b>A</b>irway": "5 10 Airway",
    "<guideline>Rest.</guideline><drug>Drink.</drug>": "Rest. Drink.",
    f"{cite('Give 5.', 1)}{cite('10 mg', 2)}": "Give 5. 10 mg",
    f"Give 5{cite('', 1)}10 mg": "Give 5 10 mg",
    f"每日{cite('', 1)}给药": "每日给药",
    "10<sup>9</sup>/L per m<sup>2</sup>": "10^9/L per m^2",
    "SCr<sup>-1.154</sup> × 0.993<sup>Age</sup>": "SCr^-1.154 × 0.993^Age",
    "(a/b)<sup>n+1</sup> e<sup>-k × <i>t</i></sup>": "(a/b)^(n+1) e^(-k × t)",
    "10<sup>3</sup>5 Ca<sup>2+</sup> 10<sup>6": "10^3 5 Ca^2+ 10^6",
    f"1<sup>st</sup> Brand<sup>®</sup><sup>{cite('', 1)}</sup>": "1st Brand®",
    "CHA<sub>2</sub>DS<sub>2</sub> B<sub>12</sub>1000": "CHA2DS2 B12 1000",
    f"`{cite('x<br>', 1)}`<br>`<b>`": "`x<br>` `<b>`",
    "5` <b>tall</b>\n\nand `<i>`": "5` tall\n\nand `<i>`",
    "\\`<b>a</b>\\`": "\\`a\\`",
    "```List<T>``` <b>a</b>": "```List<T>``` a",
    "```\n<b>\n```\n<b>a</b>": "```\n<b>\n```\na",
}
UNTOUCHED = [
    "ALT<ULN >5 days",
    "Use `Map<K, List<V>>` or ``a ` <T>`` or `List\n<T>`.",
    "1. Run:\n   ```html\n   <p>a<sup>2</sup></p>\n\n   <br>\n   ```",
    "~~~\n<b>\n```\n<b>",
    "````\n```\n<b>\n````",
]


@pytest.mark.parametrize(("marked", "text"), [*STRIPPED.items(), *zip(UNTOUCHED, UNTOUCHED, strict=True)])
def test_stripping_changes_no_meaning(marked, text):
    assert answer(marked).text == text
    assert answer(*marked).text == text
    assert handout(content=marked).documents[0].content == text


def test_the_space_between_two_claims_belongs_to_neither():
    result = answer(cite("5", 1) + cite("10 mg", 2))
    assert [(c.start, c.claim) for c in result.citations] == [(0, "5"), (2, "10 mg")]


def test_numbers_do_not_fuse_across_parts():
    chunks = [*text_block("<li>5</li>"), *text_block("10", id="text-2")]
    assert result_of(wire(*chunks, FINISH), "vera").text == "5\n10"


def test_a_dropped_tag_is_named_once_and_without_its_attributes():
    result = answer('Dear <Insurer>, <note who="Smith">a</note> <Drug><br>`<T>`')
    names = ["Insurer", "note", "Drug"]
    assert result.problems == [f"the unknown tag <{name}> was dropped from the text" for name in names]


def test_a_document_has_its_own_problems_misses_and_uncited_sentences():
    result = handout(title="For <Name>", content=f"Dear <Insurer>,\n{cite('Rest.', 1)} {cite('Walk.', 9)}")
    (document,) = result.documents
    assert result.problems == [f"the unknown tag <{name}> was dropped from a document" for name in ("Insurer", "Name")]
    assert [(document.content[m.start : m.end], m.source_id, m.invented) for m in document.misses] == [
        ("Walk.", 9, True)
    ]
    assert [span.text for span in document.uncited] == ["Dear ,", "Walk."]
    assert (result.misses, result.invented_count) == ([], 1)


TAGS = ["<sup>", "</sup>", "<li>", "</li>", "<b>", "</b>", "<x/>", "<br>", "<drug>", "</drug>", "</cite>", "<a k='"]
PIECES = [*TAGS, cite("x", 1).partition("x<")[0], cite("", 2), "```", "~~~", "- ", "x" * 500, *"``\n\n\\<>' |.5a"]


@given(st.lists(st.sampled_from(PIECES), max_size=30), st.lists(st.integers(0)))
def test_the_result_does_not_depend_on_the_deltas(pieces, points):
    marked = "".join(pieces)
    whole = answer(marked)
    for pieced in (answer(*cut(marked, points)), answer(*marked)):
        assert (pieced.text, pieced.citations, pieced.passages) == (whole.text, whole.citations, whole.passages)
        assert pieced.problems == whole.problems
    assert not any("operator" in problem for problem in whole.problems)


@given(
    st.lists(st.sampled_from([" <T> ", " <T> ", "a`a", "a``a", "a\na", "a\n\na", "a\n```\na", "a\n~~~\na", "a\n```\n"]))
)
def test_code_is_what_a_markdown_parser_calls_code(pieces):
    marked = "a" + "".join(pieces)
    blocks = MarkdownIt("commonmark", {"html": False}).parse(marked)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    in_code = sum(token.content.count("<T>") for token in tokens if token.type in ("fence", "code_inline"))
    assert answer(marked).text.count("<T>") == in_code
