"""The fuzz targets without the fuzzer."""

import json
from random import Random

import pytest
from e2e.fuzz.mutation import ODD, Mutator, places, to_lines
from e2e.fuzz.samples import MODELS, samples
from e2e.fuzz.targets import TARGETS

from ssepipe.operators.state.assembler import Assembler

DIALECTS = ["ai-sdk", "vera", "novo", "novo-worker"]


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_some_mutations(name):
    target, seeds, _ = TARGETS[name]
    mutate, random = Mutator(samples()["vera"]), Random(0)
    for seed in seeds():
        target(seed)
        target(mutate(seed, random))


@pytest.mark.parametrize("name", [*DIALECTS, *MODELS, "markup", "capture", "vera-json", "exports"])
def test_a_bug_that_the_pipeline_wraps_is_a_find(name, monkeypatch):
    target, seeds, _ = TARGETS[name]
    seed = next(iter(seeds()))
    monkeypatch.setattr(Assembler, "feed", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        target(seed)


def each_field_made_odd(scripts):
    """For each kind of chunk, each field takes each odd value, among the chunks that share its tool call or id."""
    tried = set()
    for script in json.loads(json.dumps(scripts)):
        for at, chunk in enumerate(script):
            name = chunk.get("toolCallId") or chunk.get("id")
            related = [c for c in script if name and name in (c.get("toolCallId"), c.get("id")) and "delta" not in c]
            context = [*related[:2], *script[max(at - 1, 0) : at + 2], *related[-1:], *script[-2:] * (len(script) > 1)]
            for container, key in list(places(chunk)):
                kind = (chunk.get("type"), chunk.get("toolName"), key, container is chunk)
                if kind not in tried:
                    tried.add(kind)
                    kept = container[key]
                    for container[key] in ODD:
                        yield to_lines(context)
                    container[key] = kept


@pytest.mark.slow
@pytest.mark.parametrize("name", [*DIALECTS, "vera-json"])
def test_every_field_with_every_odd_value(name):
    for data in each_field_made_odd(samples()[name]):
        TARGETS[name][0](data)
