import pytest
from support.store_readers import execute

import ssepipe
from ssepipe.testing import Cut, Refuse, run, text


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
