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
    assert rows(ax) == [
        *["steps", "read_file", "read_file (failed)", "edit_file (failed)", "terminal", "browser"],
        *["terminal (withdrawn)", "publish", "wait for a reply to publish", "reconnects"],
        *["worker_1: Check the totals", "worker_1 · steps", "worker_1 · read_file"],
        *["worker_2: Review the wording", "worker_2 · steps", "worker_2 · read_file"],
        *["worker_3: Recount one region", "worker_3 · steps", "worker_3 · read_file"],
    ]
    legend = [text.get_text() for text in ax.get_legend().texts]
    assert legend == ["step", "tool", "pause", "worker", "reconnect", "failed", "withdrawn"]
    done, failed, withdrawn = (tuple(ax.collections[row].get_facecolor()[0]) for row in (1, 2, 6))
    assert len({done, failed, withdrawn}) == 3
    widths = [path.get_extents().width for bars in ax.collections for path in bars.get_paths()]
    lengths = [span.end - span.start for result in results for span in result.timeline]
    assert sorted(widths) == pytest.approx(sorted(lengths))


async def test_names_stay_text_and_the_status_shows(sse_server, ax):
    sse_server.add_run("run_1", run(tool("$\\nonsense{$"), status="failed"))
    async with ssepipe.Novo() as novo:
        ssepipe.plot_timeline(await novo.run("run_1").result(check=False), ax=ax)
    assert "$\\nonsense{$ (unfinished)" in rows(ax)
    assert ax.get_title("right") == "FAILED"


async def test_denied_calls_and_failed_workers_are_named(sse_server, ax):
    async with ssepipe.Novo() as novo:
        ssepipe.plot_timeline(await novo.run("run_troubled").result(check=False), ax=ax)
    assert {"publish (denied)", "worker_1: Check the totals (failed)"} <= set(rows(ax))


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
