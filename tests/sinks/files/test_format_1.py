import pytest
from support.format_1 import unpack

import ssepipe
from ssepipe.sinks.targets import sink_for


@pytest.mark.parametrize("kind", ["parquet", "csv"])
async def test_files_of_format_1_are_read_with_later_ones(kind, sse_server, tmp_path):
    unpack(kind, target := tmp_path / f"store0.{kind}")
    await ssepipe.Novo().run("run_sample").into(target)
    results = sink_for(target).to_arrow("results").to_pylist()
    assert [(row["stream_id"], row["format_version"]) for row in results] == [("question", None), ("run_sample", 2)]
    assert results[0]["text"] == "Advise rest."
    assert sink_for(target).to_arrow("citations")["claim"].to_pylist() == ["rest"]
    assert sink_for(target).to_arrow("pauses")["approved"].to_pylist() == [True]
