import pytest
import reactivex
from reactivex.testing import TestScheduler as VirtualTime
from support.scripted import text_block, wire

import ssepipe
from ssepipe import operators as op
from ssepipe.operators.core.context import Context

START, FINISH, STEP = {"type": "start"}, {"type": "finish"}, {"type": "start-step"}


class Watched:
    def __init__(self, **options):
        self.clock, self.source, self.seen = VirtualTime(), reactivex.Subject(), []
        self.context = Context(self.clock)
        pipeline = self.source.pipe(op.frame(), op.decode(), op.snapshots(every=10, **options))
        self.subscription = pipeline.subscribe(
            lambda result: self.seen.append((result.status, result.text)), self.seen.append, scheduler=self.context
        )

    def send(self, *chunks, wait=0):
        self.source.on_next(wire(*chunks))
        self.clock.advance_by(wait)


def delta(text):
    return text_block(text)[1]


def test_it_emits_at_a_steady_rate_while_the_answer_changes_and_once_at_the_end():
    watched = Watched()
    watched.send(START, *text_block(closed=False))
    for letter in "abcdef":
        watched.send(delta(letter), wait=4)
    watched.clock.advance_by(100)
    watched.send(text_block()[-1], FINISH)
    watched.source.on_completed()
    so_far = [("incomplete", text) for text in ("abc", "abcde", "abcdef")]
    assert watched.seen == [*so_far, ("completed", "abcdef")]


def test_withdrawn_text_goes():
    watched = Watched()
    watched.send(START, STEP, *text_block("Avoid"), wait=11)
    watched.send({"type": "reset-step"}, wait=11)
    assert [text for _, text in watched.seen] == ["Avoid", ""]


@pytest.mark.parametrize("check", [True, False])
def test_the_last_snapshot_comes_before_the_error(check):
    watched = Watched(check=check)
    watched.send(START, *text_block("Take", closed=False))
    watched.source.on_completed()
    watched.clock.advance_by(100)
    assert watched.seen[0] == ("incomplete", "Take")
    assert list(map(type, watched.seen[1:])) == [ssepipe.Incomplete] * check


def test_none_is_made_for_a_consumer_that_is_behind_or_gone():
    watched = Watched()
    watched.context.gate.hold("consumer")
    watched.send(START, *text_block("a", closed=False), wait=35)
    watched.context.gate.release("consumer")
    watched.send(delta("b"), wait=10)
    watched.send(delta("c"))
    watched.subscription.dispose()
    watched.clock.advance_by(100)
    assert watched.seen == [("incomplete", "ab")]


def test_a_rate_of_zero_is_refused():
    with pytest.raises(ssepipe.UsageError):
        op.snapshots(every=0)
