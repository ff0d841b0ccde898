import re

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reactivex import operators as ops
from support.offline import collect, cut, result_of
from support.scripted import text_block, wire

from ssepipe import operators as op
from ssepipe.operators.answer.citations.values import MARKS
from ssepipe.operators.chunks import TextDelta
from ssepipe.operators.chunks.structuring import build
from ssepipe.testing import cite, paper, sources

KNOWN, FINISH = sources(paper(1), paper(2)), {"type": "finish"}
# The tag grammar once more, as a regular expression that sees the whole text at once.
VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[\w-][\w.,-]*)"""
PAIR = rf"[A-Za-z][\w:-]*\s*=\s*{VALUE}"
TAG = re.compile(
    rf"</[A-Za-z][\w-]*\s*>|<[A-Za-z][\w-]*(?:\s+{PAIR}(?:(?:\s+|(?<=[\"'])){PAIR})*\s*/?|\s*/)?>", re.ASCII
)
OPEN = cite("x", 1).partition("x<")[0]
PIECES = [OPEN, "</cite>", cite("", 2), cite("", 9), "<guideline>", "</guideline>", "Rest. ", "é🌱", *"<<>/ =\"'a1"]


def answer(*deltas, late=False):
    text = text_block(*deltas)
    return result_of(wire(*([*text, KNOWN] if late else [KNOWN, *text]), FINISH), "vera")


@given(st.lists(st.sampled_from([*PIECES, "<a k=", '<a k="'])), st.lists(st.integers(0)), st.booleans())
def test_the_result_does_not_depend_on_deltas_or_on_when_sources_come(pieces, points, late):
    marked = "".join(pieces)
    whole, pieced = answer(marked), answer(*cut(marked, points), late=late)
    assert re.fullmatch(" ?".join(map(re.escape, TAG.split(marked))), whole.text)
    for field in ("text", "citations", "passages", "misses", "problems"):
        assert getattr(pieced, field) == getattr(whole, field)
    assert all(whole.text[c.start : c.end] == c.claim for c in whole.citations)


@pytest.mark.parametrize(
    ("before", "claim"),
    [
        ("Weigh. Cover S. aureus, e.g. With 2.5 g i.v. daily.", "Cover S. aureus, e.g. With 2.5 g i.v. daily."),
        ("Give vitamin D. Then review.", "Then review."),
        ("Steps:\n1. Weigh the child.", "Weigh the child."),
        ("Steps:\n- Weigh **first**. ", "Weigh **first**."),
        ("| Drug | 5 mg", "5 mg"),
        ("Stop warfarin. Give Vit. K", "Give Vit. K"),
        ("Ask Dr. J. Smith about Hep. B and Tab. Aspirin.", "Ask Dr. J. Smith about Hep. B and Tab. Aspirin."),
        ("Screen for CF. Keep QTc under 500 ms. Refer.", "Refer."),
        ("Give 5 mg. twice, max. 4 g.", "Give 5 mg. twice, max. 4 g."),
        ("Is it safe? Mostly", "Mostly"),
        ("先称重。每日给药。", "每日给药。"),
    ],
)
def test_a_trailing_tag_cites_its_sentence(before, claim):
    assert [c.claim for c in answer(before + cite("", 1)).citations] == [claim]


def test_text_is_held_only_while_it_can_become_a_tag():
    deltas = [TextDelta("t", text) for text in ["K <", "3 and CrCl<U", "LN or", " more", " <b", ">."]]
    seen, _ = collect(deltas, op.resolve_citations())
    assert [c.delta for c in seen if c.type == "text-delta"] == ["K ", "<3 and CrCl", "<ULN or more", " ", "."]


def test_text_flows_at_once_and_the_citation_follows_its_source():
    body = wire(*text_block(cite("Rest", 1)), KNOWN, FINISH)
    seen, _ = collect([body], op.frame(), op.decode(), op.resolve_citations())
    assert [c.type for c in seen] == ["text-start", "text-delta", "text-end", "data-sources", "citation", "finish"]
    assert (seen[4].part_id, seen[4].start, seen[4].end) == ("text-1", 0, 4)


def test_offsets_index_the_whole_text_across_parts_and_split_characters():
    first, second = text_block("\ud83c", "\udf31 " + cite("one", 1)), text_block(" " + cite("two", 2), id="text-2")
    result = result_of(wire(KNOWN, *first, *second, FINISH), "vera")
    assert [(c.start, c.end) for c in result.citations] == [(2, 5), (6, 9)]


def test_a_miss_is_invented_only_if_the_answer_was_whole():
    text = text_block(cite("Rest", 9))
    whole, cut_short = result_of(wire(*text, FINISH), "vera"), result_of(wire(*text), "vera")
    assert (whole.invented_count, whole.unresolved_ids) == (1, [])
    assert (cut_short.invented_count, cut_short.unresolved_ids) == (0, [9])


@pytest.mark.parametrize(("sent", "kept"), [("Hold if CrCl<ULN", "Hold if CrCl<ULN"), ("Rest" + OPEN[:-3], "Rest")])
def test_a_cut_keeps_words_but_not_half_a_tag(sent, kept):
    assert result_of(wire(*text_block(sent, closed=False)), "vera").text == kept


def test_an_unclosed_citation_ends_where_the_next_begins():
    result = answer(f"{OPEN}One. {cite('Two.', 2)} Three.")
    assert [c.claim for c in result.citations] == ["One. ", "Two."]


def test_withdrawn_text_takes_its_citations_along():
    step, reset = {"type": "start-step"}, {"type": "reset-step"}
    gone, kept = text_block(cite("Gone", 1) + cite("", 9)), text_block(cite("Kept", 2))
    result = result_of(wire(step, *gone, reset, *kept, KNOWN, FINISH), "vera")
    assert (result.text, [c.claim for c in result.citations], result.invented_count) == ("Kept", ["Kept"], 0)


@pytest.mark.parametrize("index", ["1-1; 2-1", "1-1 2-1", "1-1..2-3", "1-1..3, 2"])
def test_no_source_of_an_index_is_lost(index):
    (citation,) = answer(cite("Rest", 1).replace("1-1", index)).citations
    assert [source.source_id for source in citation.sources] == [1, 2]


def test_a_tag_that_opens_a_part_trails_the_part_before():
    result = result_of(wire(KNOWN, *text_block("Rest."), *text_block(cite("", 1), id="text-2"), FINISH), "vera")
    assert [citation.claim for citation in result.citations] == ["Rest."]


def test_split_characters_are_mended_without_a_decoder():
    deltas = [TextDelta("t", "\ud83c"), TextDelta("t", "\udf31")]
    assert [c.delta for c in collect(deltas, op.resolve_citations())[0] if c.type == "text-delta"] == ["🌱"]


def test_words_ahead_of_an_endless_tag_are_kept():
    result = answer('Take 5 mg. <a b="' + "x" * 90_000)
    assert (result.status, result.text) == ("failed", "Take 5 mg. ")


@pytest.mark.parametrize(("reason", "invented"), [(None, True), ("stop", True), ("interrupted", False)])
def test_a_miss_names_its_claim(reason, invented):
    text = [*text_block("One. "), *text_block(f"{cite('Rest', 1, 9)}. Drink.{cite('', 8)}", id="text-2")]
    result = result_of(wire(KNOWN, *text, FINISH | {"finishReason": reason}), "vera")
    assert list(map(attrs.astuple, result.misses)) == [(5, 9, "Rest", 9, invented), (11, 17, "Drink.", 8, invented)]


def test_uncited_lists_the_sentences_that_no_citation_touches():
    first = f"# Plan\n1. Give {cite('2.5 mg', 1)} daily. Add Vit. K. \n\n---\n"
    result = answer(first, f"- {cite('Rest. ', 2)}Walk.{cite('', 9)}")
    assert [span.text for span in result.uncited] == ["Plan", "Add Vit. K.", "Walk."]
    assert all(result.text[span.start : span.end] == span.text for span in result.uncited)


def test_every_mark_is_rebuilt_from_its_json():
    marked = f'<drug>{cite("Rest", 1, 9)}</drug> <new><calculator index="2"/>'
    seen, _ = collect([wire(KNOWN, *text_block(marked), FINISH)], op.frame(), op.decode(), op.resolve_citations())
    marks = [chunk for chunk in seen if isinstance(chunk, MARKS)]
    assert set(map(type, marks)) == set(MARKS)
    assert [build(type(mark), mark.raw) for mark in marks] == marks


def edited(marked, old, new):
    def edit(chunk):
        return attrs.evolve(chunk, delta=chunk.delta.replace(old, new)) if chunk.type == "text-delta" else chunk

    stages = op.frame(), op.decode("vera"), op.resolve_citations(), ops.map(edit), op.assemble()
    return collect([wire({"type": "start"}, KNOWN, *text_block(marked), FINISH)], *stages)[0][0]


def test_marks_follow_their_words_when_an_operator_changes_the_text():
    result = edited(f"For MRN-1, <drug>{cite('rest', 1)} and {cite('drink', 9)}</drug>.", "MRN-", "")
    spans = [*result.citations, *result.misses, *result.passages]
    assert [result.text[span.start : span.end] for span in spans] == ["rest", "drink", "rest and drink"]
    assert result.problems == []


@pytest.mark.parametrize(
    ("marked", "old", "new"),
    [
        (f"See {cite('Ms Smith', 1)}.", "Smith", "X"),
        (f"Oh, {cite('rest', 1)} or not rest.", "Oh, ", ""),
        (f"Give {cite('5 mg', 1)}.", "5", "2.5"),
    ],
)
def test_a_citation_whose_words_are_gone_or_ambiguous_is_dropped_and_reported(marked, old, new):
    result = edited(marked, old, new)
    assert result.citations == []
    assert result.problems == ["1 citation was dropped, because an operator changed the text"]


def test_a_miss_keeps_no_words_that_an_operator_removed():
    result = edited(cite("Ms Smith", 9), "Smith", "X")
    assert ([miss.claim for miss in result.misses], result.invented_count) == ([""], 1)


def test_one_tag_waits_for_thousands_of_late_sources():
    ids = range(1, 3001)
    result = result_of(wire(*text_block(cite("Rest", *ids)), *(sources(paper(n)) for n in ids), FINISH), "vera")
    assert [source.source_id for source in result.citations[0].sources] == list(ids)


def test_source_parts_are_sources_unless_withdrawn():
    def page(url):
        return {"type": "source-url", "sourceId": "0", "url": url}

    step, reset = {"type": "start-step"}, {"type": "reset-step"}
    chunks = [step, page("https://a.test"), step, page("https://gone.test"), reset, page("javascript:x")]
    result = result_of(wire(*chunks, FINISH), "ai-sdk")
    assert [source.url for source in result.sources] == ["https://a.test", "javascript:x"]
    assert re.findall('href="([^#].*?)"', result.to_html()) == ["https://a.test"]
