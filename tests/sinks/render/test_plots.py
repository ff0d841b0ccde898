import io
import sys

import attrs
import pytest
from matplotlib.figure import Figure
from support.answers import result_of

import ssepipe
from ssepipe.testing import Cut, run, tool


@pytest.fixture
def ax():
    return Figure().subplots()


def rows(ax):
    ax.figure.savefig(io.BytesIO())
    return [label.get_text() for label in ax.get_yticklabels()]


async def test_the_timeline_has_a_bar_for_every_span(sse_server, ax):
    sse_server.faults = [Cut()]
    async with ssepipe.Novo() as novo:
        results = await novo.tree("run_sample").results()
    ssepipe.plot_timeline(results, ax=ax)
    assert {"steps", "read_file", "Check the totals", "reconnects", "worker_1 · steps"} <= set(rows(ax))
    assert [text.get_text() for text in ax.get_legend().texts] == ["step", "tool", "pause", "worker", "reconnect"]
    widths = [path.get_extents().width for bars in ax.collections for path in bars.get_paths()]
    lengths = [span.end - span.start for result in results for span in result.timeline]
    assert sorted(widths) == pytest.approx(sorted(lengths))


async def test_names_stay_text_and_the_status_shows(sse_server, ax):
    sse_server.add_run("run_1", run(tool("$\\nonsense{$"), status="failed"))
    async with ssepipe.Novo() as novo:
        ssepipe.plot_timeline(await novo.run("run_1").result(check=False), ax=ax)
    assert "$\\nonsense{$" in rows(ax)
    assert ax.get_title("right") == "FAILED"


def test_an_empty_timeline(ax):
    assert rows(ssepipe.plot_timeline(attrs.evolve(result_of("Hi"), timeline=[]), ax=ax)) == []


async def test_first_response_stages_lie_end_to_end(sse_server, ax):
    async with ssepipe.Novo() as novo:
        root, worker, *_ = await novo.tree("run_sample").results()
    ssepipe.plot_first_response([root, worker], ax=ax)
    assert rows(ax) == ["run_sample", "worker_1"]
    response, bars = root.run.first_response, ax.patches[:5]
    assert [bar.get_width() for bar in bars] == list(response.stages.values())
    assert bars[-1].get_x() + bars[-1].get_width() == response.total_ms
    assert ax.texts[1].get_text().endswith("unknown: queue, bootstrap")


def test_first_response_needs_a_run():
    with pytest.raises(ssepipe.UsageError, match="first response"):
        ssepipe.plot_first_response(result_of("Hi"))


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"ssepipe\[plots\]"):
        ssepipe.plot_timeline(result_of("Hi"))
