"""The files in format_1 were written by release 0.1.0. Never write them again."""

import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.format_1 import FORMAT_1, unpack
from support.store_readers import DATABASES, TABLES, execute, logged, rows

import ssepipe

OLD_TABLES = TABLES[:6]


@pytest.fixture(autouse=True)
def _old_store(kind, target):
    unpack(kind, target)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def check_opens_whole(target):
    statuses = [(info.stream_id, info.status) for info in ssepipe.stored(target)]
    assert statuses[:2] == [("question", "completed"), ("run_1", "incomplete")]
    answer = ssepipe.load(target, "question")
    assert (answer.status, answer.text, answer.info.labels) == ("completed", "Advise rest.", {"ward": 3})
    assert [(citation.claim, citation.sources[0].title) for citation in answer.citations] == [("rest", "A trial")]


def test_a_reader_changes_nothing(target, tmp_path):
    before = contents(tmp_path), rows(target, "results")
    check_opens_whole(target)
    assert (contents(tmp_path), rows(target, "results")) == before


async def test_a_writer_migrates_and_resumes(target, sse_server, novo):
    [earlier] = [row for row in rows(target, "results") if row["stream_id"] == "question"]
    sent = json.loads((FORMAT_1 / "run_1.json").read_text())
    sse_server.add_run("run_1", sent)
    assert (await novo.run("run_1").into(target)).text == "One, two, three."
    assert sse_server.requests[0].headers["Last-Event-ID"] == "4"
    assert logged(target, "run_1") == sent
    question, run = rows(target, "results")
    assert earlier.items() <= question.items()
    assert (question.get("format_version"), run["format_version"], rows(target, "pauses")) == (None, 2, [])
    assert ssepipe.load(target, "question").text == "Advise rest."


@pytest.mark.parametrize("kind", DATABASES)
async def test_a_migrated_store_has_the_columns_of_a_new_one(kind, target, new_target, novo):
    execute(target, "CREATE INDEX mine ON results (status)")
    await novo.run("run_sample").into(target, new := new_target(kind))
    for table in ("results", "chunks", "turns", "pauses", "tool_calls"):
        assert list(rows(target, table)[0]) == list(rows(new, table)[0])


@pytest.mark.slow
@pytest.mark.parametrize("kind", DATABASES)
def test_a_kill_at_any_step_of_the_migration_leaves_one_format_or_the_other(target):
    before = {table: rows(target, table) for table in OLD_TABLES}
    command = [sys.executable, Path(__file__).with_name("dying_migration.py"), target]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writers:
        for steps in itertools.count(1):
            print(steps, file=writers.stdin, flush=True)
            assert int(writers.stdout.readline()) == -signal.SIGKILL
            check_opens_whole(target)
            if rows(target, "ssepipe_format") != [{"version": 1}]:
                break
            assert {table: rows(target, table) for table in OLD_TABLES} == before
    assert steps > 20
    assert rows(target, "ssepipe_format") == [{"version": 2, "revision": 1}]
    for table in TABLES:
        for old, new in zip(before.get(table, []), rows(target, table), strict=True):
            assert old.items() <= new.items()


@pytest.mark.parametrize("kind", DATABASES)
@pytest.mark.parametrize(
    ("mine", "name"),
    [
        ("CREATE TABLE passages (n INTEGER)", "passages"),
        ("ALTER TABLE results ADD COLUMN model_id TEXT", "results.model_id"),
    ],
)
async def test_a_name_that_its_owner_took_first_is_left_to_them(mine, name, target, sse_server, novo):
    execute(target, mine)
    before = rows(target, "results")
    with pytest.raises(ssepipe.SinkError, match=f"needs the name '{name}'"):
        await novo.run("run_sample").into(target)
    assert (rows(target, "results"), sse_server.requests) == (before, [])
    check_opens_whole(target)
