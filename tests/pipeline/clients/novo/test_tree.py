import asyncio
import contextlib
import csv
from collections import Counter

import pytest
from reactivex import operators as ops
from support.novo_frames import data, delta

import ssepipe
from ssepipe.testing import Cut, Quiet, run, worker

TEXTS = {"run_1": "Root.", "run_1/a": "A.", "run_1/b": "B.", "run_1/c": "C."}


def card(ref, status="started", **fields):
    return data("task", f"task_{ref}", workerRef=ref, status=status, label=ref.upper(), **fields)


def plant(server, **workers):
    """Workers a and b, and a's own worker c."""
    root = run(card("a", role="worker"), card("b", role="advisor"), card("a"), card("a", "completed"), "Root.")
    standard = {"a": worker(card("c"), card("a"), card("c", "completed"), "A."), "b": worker("B."), "c": worker("C.")}
    return server.add_run("run_1", root, workers={ref: s for ref, s in (standard | workers).items() if s})


def connections(server):
    return sorted(Counter(request.path for request in server.requests).values())


def texts(results):
    return {result.stream_id: result.text for result in results}


async def test_each_stream_comes_once_with_its_label(server, client):
    plant(server)
    branches = [branch async for branch in client.tree("run_1")]
    assert [(b.worker_ref, b.label, b.role, b.depth) for b in branches] == [
        (None, None, None, 0),
        ("a", "A", "worker", 1),
        ("b", "B", "advisor", 1),
        ("c", "C", None, 2),
    ]
    assert branches[3].parent is branches[1]
    assert [branch.stream.info.parent_id for branch in branches] == [None, "run_1", "run_1", "run_1"]


async def test_a_late_consumer_misses_nothing(server, client):
    root = plant(server)
    for branch in [branch async for branch in client.tree("run_1")]:
        sent = root.workers.get(branch.worker_ref, root).chunks
        assert [chunk.raw async for chunk in branch.stream] == sent


async def test_reading_in_turn_takes_one_connection_each(server, client):
    plant(server)
    results = []
    async for branch in client.tree("run_1"):
        await asyncio.sleep(0.15)
        results.append(await branch.stream.result())
    assert (texts(results), connections(server)) == (TEXTS, [1, 1, 1, 1])


async def test_flat_map_keeps_each_streams_own_cursors(server, client):
    root = plant(server)
    merged = client.tree("run_1").pipe(ops.flat_map(lambda b: b.stream.map(lambda chunk: (b.worker_ref, chunk.cursor))))
    pairs = [pair async for pair in merged]
    for ref, transcript in {None: root, **root.workers}.items():
        assert [cursor for of, cursor in pairs if of == ref] == list(range(len(transcript.chunks)))
    assert connections(server) == [1, 1, 1, 1]


def test_blocking_code_can_follow_the_tree(sse_server):
    plant(sse_server)
    tree = ssepipe.Novo().tree("run_1")
    assert texts(ssepipe.wait(branch.stream.result()) for branch in tree) == TEXTS
    assert connections(sse_server) == [1, 1, 1, 1]


async def test_workers_appear_while_the_run_goes_on(server, client):
    plant(server)
    server.faults = lambda request: None if "workers" in request.path else Quiet(frames=4)
    workers = client.tree("run_1").pipe(ops.skip(1), ops.take(3), ops.flat_map(lambda b: b.stream.last()))
    assert [chunk.type async for chunk in workers] == ["data-novo-worker-terminal"] * 3
    await server.until_idle()


async def test_leaving_a_stream_early_hides_no_worker(server, client):
    plant(server)
    server.pace = 0.002
    firsts = client.tree("run_1").pipe(ops.flat_map(lambda branch: branch.stream.first()))
    assert len([chunk async for chunk in firsts]) == 4


async def test_results_in_one_line_through_cuts(server, client):
    plant(server)
    server.faults = lambda request: None if request.attempt else Cut()
    results = await client.tree("run_1", labels={"team": "x"}).results()
    assert (texts(results), results[0].stream_id) == (TEXTS, "run_1")
    assert all(result.info.labels == {"team": "x"} for result in results)


async def test_the_whole_tree_is_archived_and_found_again(server, client, tmp_path):
    plant(server)
    first = await client.tree("run_1").into(tmp_path / "runs.sqlite")
    again = await client.tree("run_1").into(tmp_path / "runs.sqlite")
    assert texts(first) == texts(again) == TEXTS
    assert connections(server) == [1, 1, 1, 1]


@pytest.mark.parametrize("failing", [worker(status="failed"), None, [b"id: 0\ndata: {\n\n"], worker()[:-1]])
async def test_one_failing_worker_does_not_end_the_others(server, client, failing):
    plant(server, b=failing)
    whole = {result.stream_id: result.status.whole for result in await client.tree("run_1").results()}
    assert whole == {"run_1": True, "run_1/a": True, "run_1/b": False, "run_1/c": True}
    assert len([branch async for branch in client.tree("run_1")]) == 4


async def test_odd_cards_do_not_end_the_tree(server, client):
    odd = [card(".."), card(""), data("task", workerRef=7), {"type": "data-novo-task", "data": None}]
    server.add_run("run_1", run(*odd, card("a/b")), workers={"a/b": worker("Found.")})
    results = await client.tree("run_1").results()
    assert [(result.stream_id, result.status) for result in results] == [
        ("run_1", "completed"),
        ("run_1/..", "failed"),
        ("run_1/a/b", "completed"),
    ]


async def test_a_failed_run_is_raised_after_its_workers_are_written(server, client):
    server.add_run("run_1", run(card("a"), status="failed"), workers={"a": worker("A.")})
    seen = []
    with pytest.raises(ssepipe.Failed):
        await client.tree("run_1").into(seen.append)
    assert "data-novo-worker-terminal" in [chunk.type for chunk in seen]
    assert [result.status for result in await client.tree("run_1").results(check=False)] == ["failed", "completed"]


async def test_a_run_that_cannot_be_read_is_not_one_without_workers(client):
    with pytest.raises(ssepipe.Refused):
        await client.tree("run_unknown").pipe(ops.to_list())


async def test_a_sink_that_fails_on_a_worker_is_raised(server, client):
    def sink(chunk):
        if chunk.type == "data-novo-worker-meta":
            raise OSError

    plant(server)
    with pytest.raises(ssepipe.SinkError):
        await client.tree("run_1").into(sink, check=False)


async def test_a_slow_consumer_holds_every_socket(server, client):
    count, piece = 400, "x" * 65536
    plant(server, b=worker([delta(piece)] * count))
    branches = []
    merged = client.tree("run_1").pipe(ops.do_action(branches.append), ops.flat_map(lambda branch: branch.stream))
    async with contextlib.aclosing(aiter(merged)) as chunks:
        async for chunk in chunks:
            if getattr(chunk, "delta", None) == piece:
                break
        await asyncio.sleep(0.4)
        assert server.open_streams
        assert len(branches[2].stream.snapshot().text) < count * len(piece) / 2
    await server.until_idle()
    assert max(connections(server)) == 1


@pytest.mark.parametrize(
    "consume",
    [
        lambda tree: tree.results(),
        lambda tree: tree.pipe(ops.to_list()),
        lambda tree: tree.pipe(ops.flat_map(lambda branch: branch.stream)),
    ],
)
async def test_cancelling_closes_every_connection(server, client, consume):
    plant(server)
    server.faults = Quiet(frames=4)
    task = asyncio.ensure_future(consume(client.tree("run_1")))
    async with asyncio.timeout(10):
        while server.open_streams < 4:
            await asyncio.sleep(0.01)
    task.cancel()
    await server.until_idle()
    await asyncio.sleep(0.15)
    assert len(server.requests) == 4


async def test_a_tree_makes_one_set_of_files(server, client, tmp_path):
    plant(server)
    server.faults = lambda request: Quiet(frames=0, seconds=0.05) if "workers" in request.path else None
    await client.tree("run_1").into(tmp_path / "out.csv", tmp_path / "out.sse")
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert {row["stream_id"]: row["text"] for row in rows} == TEXTS


async def test_many_workers_do_not_all_connect_at_once(server, client):
    refs, peaks = [f"w{n}" for n in range(150)], []

    def wait_a_little(_):
        peaks.append(server.open_streams)
        return Quiet(frames=1, seconds=0.3)

    server.add_run("run_1", run(*map(card, refs)), workers={ref: worker(ref) for ref in refs})
    server.faults = wait_a_little
    assert [result.text for result in await client.tree("run_1").results()] == ["", *refs]
    assert max(peaks) <= 110  # the server hears of a closed connection a moment later
