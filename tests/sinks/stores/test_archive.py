import gzip
import json
from pathlib import Path

import pytest
from support.store_readers import execute, logged

import ssepipe
from ssepipe.testing import Cut, Refuse, run, text

FORMAT_1 = Path(__file__).with_name("format_1")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
async def test_streams_are_listed_and_loaded_as_they_ended(target, sse_server, novo, vera, tmp_path):
    sse_server.add_run("long", run(text(*map(str, range(5000)))))
    streams = [
        novo.run("run_sample", labels={"team": "a"}),
        novo.run("long"),
        novo.run("unknown"),
        *(vera.ask(question) for question in ("What helps?", "[error]", "[abort]", "[stop]")),
    ]
    with ssepipe.sinks.targets.sink_for(target) as sink:
        results = [await stream.into(sink, check=False) for stream in streams]
        sse_server.faults = [Cut(), Refuse(204)]
        results.append(await vera.ask("Cut short?").into(sink, check=False))
    assert {result.status for result in results} == set(ssepipe.Status)

    before = contents(tmp_path)
    assert ssepipe.stored(target) == [result.info for result in results]
    for result in results:
        loaded = ssepipe.load(target, result.stream_id)
        assert (loaded, loaded.info) == (result, result.info)
    assert contents(tmp_path) == before


def test_reading_creates_no_store(target, tmp_path):
    for read in (ssepipe.stored, lambda target: ssepipe.load(target, "run_1")):
        with pytest.raises(ssepipe.StreamError, match=r"no store|holds no streams"):
            read(target)
    assert contents(tmp_path) == {}


async def test_an_unknown_stream_or_destination_is_a_usage_error(new_target, novo, tmp_path):
    await novo.run("run_sample").into(target := new_target("sqlite"))
    with pytest.raises(ssepipe.UsageError, match="holds no stream 'run_2'"):
        ssepipe.load(target, "run_2")
    with pytest.raises(ssepipe.UsageError, match="cannot be loaded"):
        ssepipe.stored(tmp_path / "capture.sse")


async def test_a_log_with_a_hole_never_looks_whole(new_target, novo):
    await novo.run("run_sample").into(target := new_target("sqlite"))
    execute(target, "DELETE FROM chunks WHERE seq = 20")
    with pytest.raises(ssepipe.SinkError, match="gap"):
        ssepipe.load(target, "run_sample")
    with pytest.raises(ssepipe.SinkError, match="gap"):
        await novo.run("run_sample").into(target)


async def test_a_store_of_format_1_opens_and_resumes(kind, target, sse_server, novo):
    """The files in format_1 were written by release 0.1.0. Never write them again."""
    for packed in FORMAT_1.glob(f"store0.*{kind}*.gz"):
        content = gzip.decompress(packed.read_bytes())
        execute(target, content.decode()) if kind == "postgres" else Path(target).with_name(packed.stem).write_bytes(
            content
        )
    assert [(info.stream_id, info.status) for info in ssepipe.stored(target)] == [
        ("question", "completed"),
        ("run_1", "incomplete"),
    ]
    answer = ssepipe.load(target, "question")
    assert (answer.text, answer.info.labels) == ("Advise rest.", {"ward": 3})
    assert [(citation.claim, citation.sources[0].title) for citation in answer.citations] == [("rest", "A trial")]

    sent = json.loads((FORMAT_1 / "run_1.json").read_text())
    sse_server.add_run("run_1", sent)
    assert (await novo.run("run_1").into(target)).text == "One, two, three."
    assert sse_server.requests[0].headers["Last-Event-ID"] == "4"
    assert logged(target, "run_1") == sent
