import pytest
import reactivex
from hypothesis import given
from hypothesis import strategies as st
from support.offline import collect, cut
from support.scripted import text_block, wire

import ssepipe
from ssepipe import operators as op

START, FINISH, STEP = {"type": "start", "messageId": "m1"}, {"type": "finish"}, {"type": "start-step"}
SENTENCES = [
    "Give 2.5 mg of Vit. K, e.g. By mouth. ",
    "Cover S. aureus, max. 4 g. ",
    'Is it "safe?" ',
    "Take vitamin D. ",
    "# Plan\n",
    "先称重。",
    "Ask Dr. J. Smith" + " and others" * 20 + "! ",
]


def spoken(*chunks):
    return collect([wire(START, *chunks)], op.frame(), op.decode(), op.sentences())[0]


@given(st.lists(st.sampled_from(SENTENCES), max_size=6), st.lists(st.integers(0)))
def test_sentences_do_not_depend_on_the_deltas(chosen, points):
    text = "".join(chosen)
    for deltas in (cut(text, points), text):
        assert [s.text for s in spoken(*text_block(*deltas), FINISH)] == [s.strip() for s in chosen]


def test_a_list_number_is_no_sentence():
    assert list(map(str, spoken(*text_block(*"1. Weigh.\n2. Dose"), FINISH))) == ["1. Weigh.", "2. Dose"]


def test_a_sentence_comes_as_soon_as_it_is_whole():
    deltas, seen = reactivex.Subject(), []
    deltas.pipe(op.sentences()).subscribe(lambda sentence: seen.append(sentence.text))
    for delta, count in [("Give 2.", 0), ("5 g now.", 0), (" ", 1), ("Rest", 1)]:
        deltas.on_next(ssepipe.TextDelta("t", delta))
        assert len(seen) == count


@pytest.mark.parametrize("fragment", ["Do not exceed 4", "Do not exceed 2."])
@pytest.mark.parametrize("cut_by_limit", [True, False])
def test_half_a_sentence_is_never_spoken(fragment, cut_by_limit):
    end = [FINISH | {"finishReason": "length"}] if cut_by_limit else []
    assert list(map(str, spoken(*text_block("Rest. ", fragment, closed=cut_by_limit), *end))) == ["Rest."]


def test_a_withdrawal_lists_the_sentences_that_it_takes_back():
    gone = text_block("Take 5 mg. Take it ", closed=False)
    seen = spoken(STEP, *text_block("Hello"), STEP, *gone, {"type": "reset-step"}, *text_block("Rest."), FINISH)
    hello, dose, withdrawal, rest = seen
    assert (hello.text, dose.text, rest.text) == ("Hello", "Take 5 mg.", "Rest.")
    assert isinstance(withdrawal, ssepipe.Withdrawal)
    assert withdrawal.sentences == [dose]


def test_a_second_answer_withdraws_the_first():
    def answer(*chunks):
        return reactivex.of(wire(START, *chunks)).pipe(op.frame(), op.decode())

    seen = []
    both = reactivex.concat(answer(*text_block("Avoid. Never ", closed=False)), answer(*text_block("Take it."), FINISH))
    both.pipe(op.sentences()).subscribe(seen.append)
    assert seen == [op.Sentence("Avoid."), op.SentencesWithdrawn([op.Sentence("Avoid.")]), op.Sentence("Take it.")]


def parts(*texts):
    return [chunk | {"id": f"t{n}"} for n, text in enumerate(texts) for chunk in text_block(text)]


@given(st.lists(st.integers(0)))
def test_a_sentence_goes_on_in_the_next_part(points):
    texts = ["The dose is 2.5 mg of Vit. K, which is low. ", "Ask Dr. Smith! ", "Then rest"]
    assert list(map(str, spoken(*parts(*cut("".join(texts), points)), FINISH))) == [text.strip() for text in texts]


def test_a_part_may_begin_a_sentence_without_a_space():
    assert list(map(str, spoken(*parts("Take 5 mg.", "Then rest."), FINISH))) == ["Take 5 mg.", "Then rest."]


def test_a_tool_call_ends_a_sentence():
    call = {"type": "tool-input-start", "toolCallId": "c", "toolName": "search"}
    assert list(map(str, spoken(*text_block("Searching"), call, *text_block("Found"), FINISH))) == [
        "Searching",
        "Found",
    ]


def test_a_part_stands_when_the_one_that_finished_its_sentence_is_withdrawn():
    superseded = {"type": "data-novo-model-step-restart", "data": {"supersededTextIds": ["t1"]}}
    chunks = op.frame(), op.decode("novo"), op.sentences()
    seen, _ = collect([wire(START, *parts("Take ", "5 drops. "), superseded, *text_block("10 drops. "))], *chunks)
    old = op.Sentence("Take 5 drops.")
    assert seen == [old, op.SentencesWithdrawn([old]), op.Sentence("Take 10 drops.")]
