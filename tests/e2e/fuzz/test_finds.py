"""What fuzzing has found, each as a small test."""

import asyncio

import pytest
import reactivex

import ssepipe
from ssepipe.operators.chunks import TextDelta
from ssepipe.operators.state.assembler import Assembler


async def test_a_bug_in_assembling_ends_a_stream_whose_source_is_stock_rx(monkeypatch):
    monkeypatch.setattr(Assembler, "feed", lambda *_: 1 / 0)
    stream = ssepipe.Stream.of_chunks(reactivex.of(TextDelta("a", "text")))
    with pytest.raises(ssepipe.StreamError, match="ZeroDivisionError"):
        await asyncio.wait_for(stream.result(), 5)
