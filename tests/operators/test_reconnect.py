"""The retry policy, on virtual time."""

from itertools import count, pairwise

import pytest
import reactivex
from reactivex import operators as ops
from reactivex.testing import TestScheduler as VirtualTime
from support.scripted import frame

import ssepipe
from ssepipe import operators as op
from ssepipe.testing import novo

META, END = novo("run-meta"), novo("terminal", status="completed")
STAGES = (op.frame(), op.decode("novo"))


def attempts(connection, retry, *stages):
    """When each connection began, what came out, and the error."""
    clock, began, seen, errors = VirtualTime(), [], [], []

    def connect(_):
        began.append(clock.clock)
        return connection(len(began) - 1)

    source = reactivex.defer(connect).pipe(*stages, op.reconnect_on_eof(retry=retry), op.dedupe_by_cursor())
    source.subscribe(seen.append, errors.append, scheduler=clock)
    clock.advance_by(1e6)
    return began, seen, errors[0] if errors else None


def test_duplicates_are_not_progress_and_the_waits_grow():
    retry = ssepipe.Retry(attempts=5, first_delay=1, max_delay=8)
    began, seen, error = attempts(lambda _: reactivex.of(frame(META, 0)), retry, *STAGES)
    waits = [later - earlier for earlier, later in pairwise(began)]
    assert waits[0] == 0
    assert all(most / 2 <= wait <= most for wait, most in zip(waits[1:], [2, 4, 8, 8], strict=True))
    assert len(seen) == 1
    assert isinstance(error, ssepipe.Incomplete)


def test_no_attempts_means_no_reconnect():
    began, _, error = attempts(lambda _: reactivex.of(frame(META, 0)), ssepipe.Retry(attempts=0), *STAGES)
    assert (len(began), error.status) == (1, "incomplete")


def test_the_stack_stays_flat():
    def connection(n):
        return reactivex.of(frame(META if n < 5000 else END, n))

    numbers, unpaced = count(), ssepipe.Retry(first_delay=0)
    seen = reactivex.defer(lambda _: connection(next(numbers))).pipe(
        *STAGES, op.reconnect_on_eof(retry=unpaced), ops.count()
    )
    assert seen.run() == 5001


def test_long_quiet_connections_renew_the_budget():
    def connection(n):
        keepalives = reactivex.interval(15).pipe(ops.take(120), ops.map(lambda _: b": keepalive\n\n"))
        return keepalives if n < 20 else reactivex.of(frame(END, 1))

    began, seen, error = attempts(connection, ssepipe.Retry(attempts=2), *STAGES)
    assert (len(began), len(seen), error) == (21, 1, None)


@pytest.mark.parametrize("body", [b"retry: 7000\nid: 1\ndata: a\n\n", b"retry: 7000\n"])
def test_the_retry_field_is_honoured_past_max_delay(body):
    began, _, _ = attempts(lambda _: reactivex.of(body), ssepipe.Retry(attempts=1, max_delay=1), op.frame())
    assert began == [0, 7]


def test_an_error_of_the_users_own_is_not_retried():
    began, _, error = attempts(lambda _: reactivex.throw(KeyError("mine")), ssepipe.Retry(), *STAGES)
    assert (len(began), type(error)) == (1, KeyError)


def outage(seconds, *, body=b""):
    """A run that begins, brings only `body` for that long, and then ends. Returns what `attempts` does."""
    began_at = []

    def connection(n):
        def frames(scheduler):
            began_at.append(now := scheduler.now.timestamp())
            return reactivex.of(frame(META, 0) if n == 0 else body if now - began_at[0] < seconds else frame(END, 1))

        return reactivex.defer(frames)

    return attempts(connection, ssepipe.Retry(), *STAGES)


def test_a_run_rides_out_a_quarter_of_an_hour():
    assert outage(880)[2] is None
    began, _, error = outage(2000)
    assert isinstance(error, ssepipe.Incomplete)
    assert 900 <= began[-1] <= 915


def test_keepalives_are_no_outage():
    began, seen, error = outage(5000, body=b": keepalive\n\n")
    assert (len(seen), error) == (2, None)
    assert len(began) < 5000 / 7


def test_after_a_burst_even_progress_is_paced():
    began, _, _ = attempts(
        lambda n: reactivex.of(b"id: %d\ndata: a\n\n" % n) if n < 100 else reactivex.never(),
        ssepipe.Retry(),
        op.frame(),
    )
    assert began[10] == 0
    assert [later - earlier for earlier, later in pairwise(began[12:])] == [0.25] * 88


def test_an_event_without_data_is_no_progress():
    began, _, error = attempts(lambda n: reactivex.of(b"id: %d\ndata:\n\n" % n), ssepipe.Retry(attempts=3), op.frame())
    assert (len(began), type(error)) == (4, ssepipe.Incomplete)
