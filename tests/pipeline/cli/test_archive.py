import json
import time
from pathlib import Path

import pytest

import ssepipe
from ssepipe.testing import Stall


@pytest.fixture
def study(sse_server):
    questions = [{"id": "Q1", "question": "What\thelps?\x1b[2J"}, {"id": "Q2", "question": "[error]"}]
    return ssepipe.wait(ssepipe.Vera().ask_many(questions, into="study.sqlite", concurrency=1))


def test_ls_prints_a_line_for_each_stream(study, called):
    first, second = (line.split("\t") for line in called("ls", "study.sqlite").stdout.splitlines())
    assert first[:2] + first[3:] == [study[0].stream_id, "completed", "id=Q1", "What helps?\\x1b[2J"]
    assert second[1] == "failed"
    listed = json.loads(called("ls", "study.sqlite", "--status", "failed", "--json").stdout)
    assert (listed["stream_id"], listed["labels"], listed["error"]) == (
        study[1].stream_id,
        {"id": "Q2"},
        study[1].error,
    )


def test_show_prints_the_answer_and_has_its_exit_code(study, called, sse_server):
    shown = called("show", "study.sqlite", "--label", "id=Q1", "--json")
    assert (shown.returncode, json.loads(shown.stdout)["text"]) == (0, study[0].text)
    assert study[0].sources[0].title in called("show", "study.sqlite", study[0].stream_id).stdout
    assert called("show", "study.sqlite", study[1].stream_id).returncode == 1
    assert len(sse_server.requests) == 2


def test_show_follows_a_stream_that_another_process_writes(started, called, sse_server):
    sse_server.faults = [Stall(frames=10, seconds=1)]
    writer = started("tail", "run_sample", "--into", "runs.sqlite", "--json")
    while not sse_server.requests:
        time.sleep(0.01)
    shown = called("show", "runs.sqlite", "run_sample", "--follow", "--json")
    assert (shown.returncode, json.loads(shown.stdout)) == (0, json.loads(writer.stdout.read()))


def test_export_writes_a_store_files_or_a_report(study, called):
    for place in ("copy.jsonl", "tables.csv", "report.html"):
        assert called("export", "study.sqlite", place, "--status", "completed").stderr == "ssepipe: exported 1 stream\n"
    assert ssepipe.Archive("copy.jsonl").results() == study[:1]
    assert study[0].stream_id in Path("tables.csv").read_text()
    assert study[0].sources[0].title in Path("report.html").read_text()


def test_rm_deletes_only_what_is_named(study, called):
    for options, left in ([["--dry-run"], study], [[], study[1:]]):
        assert called("rm", "study.sqlite", "--label", "id=Q1", *options).stdout == f"{study[0].stream_id}\n"
        assert ssepipe.Archive("study.sqlite").results() == left


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ls", "other.sqlite"], "there is no store"),
        (["ls", "study.sqlite", "--status", "done"], "a status is one of"),
        (["ls", "study.sqlite", "--label", "id"], "NAME=VALUE"),
        (["show", "study.sqlite", "--label", "id=Q3"], "no stream matches"),
        (["show", "study.sqlite", "--follow"], "takes one stream"),
        (["export", "study.sqlite", "study.sqlite"], "itself"),
        (["rm", "study.sqlite"], "name the streams"),
        (["rm", "study.sqlite", "Q1"], "no stream matches 'Q1'"),
    ],
)
def test_a_mistake_is_a_usage_error_and_changes_nothing(arguments, message, study, called):
    done = called(*arguments)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert ssepipe.Archive("study.sqlite").results() == study
