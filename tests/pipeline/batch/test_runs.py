"""Runs with their workers, and runs that wait for a person."""

import pytest

import ssepipe
from ssepipe.testing import Quiet, Refuse, Stall, novo, run, worker

OPENED = novo("input-requested", id="p1", toolName="publish", request={"kind": "approval_request"})
RESOLVED = novo("input-resolved", id="p1", status="resolved", decision="approve")


def task(ref):
    return novo("task", ref, workerRef=ref, role="worker", status="started")


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setattr("ssepipe.operators.dialects.novo.waiting._LEG", 0.05)
    return ssepipe.Novo(server.api_key, server.url, retry=ssepipe.Retry(first_delay=0.5, attempts=2))


async def test_workers_follow_their_run_and_make_up_its_receipt(client, store):
    tree = await client.tree("run_sample").results()
    results = await client.run_many({"a": "run_sample", "b": "run_unknown"}, workers=True, into=store)
    assert results[:-1] == tree and len(tree) > 1
    table = results.to_pandas()
    assert list(table.id) == [*"a" * len(tree), "b"]
    assert table.cost_cents.sum() == results.to_pandas("turns").cost_cents.sum() == tree[0].usage.cost_cents
    assert {info.id_labels for info in ssepipe.stored(store)} == {("id",)}
    assert (await client.run_many(["run_sample"], workers=True, into=store)).from_store == len(tree)


async def test_workers_of_workers_and_a_bad_ref(server, client):
    workers = {"w1": worker("One.", task("w2"), task("w1")), "w2": worker("Two.")}
    server.add_run("r", run(task("w1"), task(".."), task("w1")), workers=workers)
    results = await client.run_many(["r"], workers=True)
    assert [(r.stream_id, r.status, r.text) for r in results] == [
        ("r", "completed", ""),
        ("r/w1", "completed", "One."),
        ("r/..", "failed", ""),
        ("r/w2", "completed", "Two."),
    ]


async def test_a_waiting_run_is_stored_as_far_as_it_has_come_and_finished_later(server, client, store):
    script = run("Before. ", task("w1"), OPENED, RESOLVED, "After.")
    server.add_run("r", script, workers={"w1": worker("Working.")})
    server.faults = [Quiet(frames=script.index(OPENED) + 1), Quiet(frames=4)]
    waiting = await client.run_many(["r"], workers=True, wait=False, into=store)
    assert [(r.status, r.info.error_code, r.text) for r in waiting] == [
        ("incomplete", "waiting", "Before. "),
        ("incomplete", "waiting", "Working."),
    ]
    assert ssepipe.load(store, "r").run.open_pauses[0].tool_name == "publish"
    await server.until_idle()

    server.faults = [Refuse(503, retry_after=1)]  # the stored pause must not count while there is no connection
    finished = await client.run_many(["r"], workers=True, wait=False, into=store)
    assert [(r.status, r.text) for r in finished] == [("completed", "Before. After."), ("completed", "Working.")]


async def test_a_run_that_is_only_slow_is_waited_for(server, client):
    script = run(OPENED, RESOLVED, "Done.")
    server.add_run("r", script)
    server.faults = [Stall(frames=script.index(RESOLVED) + 1, seconds=0.5)]
    assert (await client.run("r", wait=False).result()).text == "Done."
