"""`ssepipe batch`."""

import json
from pathlib import Path

import pytest


def test_a_rerun_asks_nothing_twice(cli, sse_server):
    Path("questions.csv").write_text("id;question\na;First?\nb;Second? [error]\n")
    first = cli("batch", "questions.csv", "--into", "answers.sqlite")
    assert (first.returncode, first.stdout) == (1, "")
    assert (
        "id b: failed" in first.stderr
        and "pass --again to" in first.stderr
        and first.stderr.endswith("1 completed, 1 failed\n")
    )

    rows = map(json.loads, cli("batch", "questions.csv", "--into", "answers.sqlite", "--json").stdout.splitlines())
    assert [(row["labels"]["id"], row["status"]) for row in rows] == [("a", "completed"), ("b", "failed")]
    assert len(sse_server.requests) == 2


def test_runs_from_stdin_are_printed(cli):
    done = cli("batch", "-", "--runs", stdin=b"run_sample\r\n\r\nrun_sample_2\r\n")
    headings = [line for line in done.stdout.splitlines() if line.startswith("===")]
    assert (done.returncode, headings) == (0, ["=== 1. run_sample (completed)", "=== 2. run_sample_2 (completed)"])


def test_a_refused_key_stops_it_and_is_told_once(called):
    Path("questions.txt").write_text("First?\nSecond?\n")
    done = called("batch", "questions.txt", VERA_API_KEY="wrong-key")
    assert (done.returncode, done.stdout, done.stderr.count("refused the key")) == (1, "", 1)


def test_advice_names_options_not_arguments(called):
    Path("questions.csv").write_text("id,wording,notes\n1,First?,x\n")
    done = called("batch", "questions.csv")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "--column" in done.stderr and "=" not in done.stderr


@pytest.mark.parametrize("table", [b"Review\nid;question\n7;First?\n", b'{"id": "7", "question": "First?"}\n'])
def test_stdin_is_read_as_a_file_is(cli, table):
    row = json.loads(cli("batch", "-", "--json", stdin=table).stdout)
    assert (row["question"], row["labels"]) == ("First?", {"id": "7"})


@pytest.mark.parametrize("arguments", [["missing"], ["missing.csv"], ["q.csv", "--into", "q.csv"]])
def test_mistakes_are_not_told_in_python_terms(called, arguments):
    Path("q.csv").write_text("question\nFirst?\n")
    done = called("batch", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "=" not in done.stderr and "list" not in done.stderr


def test_rows_that_share_a_cause_share_a_line(called):
    Path("q.csv").write_text("id,question\n1,First?\n2,\n3,\n4,\n")
    assert "id 2 and 2 more: failed: the row has no question\n" in called("batch", "q.csv").stderr


def test_the_base_url_can_be_an_option(called, sse_server):
    Path("q.txt").write_text("First?\n")
    for command in (["batch", "q.txt"], ["ask", "First?"], ["tail", "run_sample"]):
        assert called(*command, "--base-url", sse_server.url, VERA_BASE_URL="x", NOVO_BASE_URL="x").returncode == 0


def test_a_study(called, sse_server):
    Path("q.csv").write_text("id,question\n007,First?\n")
    study = ["batch", "q.csv", "--into", "a.sqlite", "--repeats", "2", "--arm", "plain", "--arm", "drugs:tools=drug"]
    study += ["--arm", 'drugs:{"suggestions": true}']
    assert called(*study, "--dry-run").stdout == "4 questions: 4 to send, 0 in the store\n"
    assert called(*study, "--label", "site=north", "--report", "r.html", "--report", "r.bib").returncode == 0
    assert "arm drugs, repeat 2" in Path("r.html").read_text() and "@article" in Path("r.bib").read_text()
    assert json.loads(called(*study, "--dry-run", "--json").stdout)["stored"] == 4

    refused = called(*study, "--label", "site=south")
    assert refused.returncode == 2 and "--repeats to ask" in refused.stderr and "--relabel to" in refused.stderr
    rerun = called(*study, "--json")
    assert rerun.stderr == "ssepipe: 4 completed (4 from the store)\n"
    assert json.loads(rerun.stdout.splitlines()[-1])["labels"] == {
        "site": "north",
        "id": "007",
        "arm": "drugs",
        "repeat": 2,
    }
    assert sorted(map(len, (request.json for request in sse_server.requests))) == [1, 1, 3, 3]


def test_cases_of_several_turns(called, sse_server):
    Path("q.csv").write_text("case,question,tools\na,First?,drug\na,Next?,\n")
    assert "--option-column 'tools'" in called("batch", "q.csv").stderr
    done = called("batch", "q.csv", "--case-column", "case", "--option-column", "tools")
    assert "=== 2. [case a, turn 2] Next? (completed)" in done.stdout
    assert [sorted(request.json) for request in sse_server.requests] == [
        ["question", "tools"],
        ["question", "thread_id"],
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--arm", "tools=drug"],
        ["--arm", "a:drug"],
        ["--label", "x"],
        ["--report", "r.pdf"],
        ["--workers"],
        ["--report", "q.json"],
    ],
)
def test_a_wrong_study_sends_nothing(called, sse_server, arguments):
    Path("q.json").write_text('["First?"]')
    done = called("batch", "q.json", *arguments)
    assert (done.returncode, done.stderr.count("\n"), sse_server.requests) == (2, 1, [])


def test_runs_with_their_workers(called):
    Path("runs.txt").write_text("run_sample\n")
    assert "=== 2. run_sample/worker_1 (completed)" in called("batch", "runs.txt", "--runs", "--workers").stdout


def test_ask_takes_labels_and_follows_up_with_the_stores_sources(called):
    first = json.loads(called("ask", "First?", "--into", "a.sqlite", "--label", "site=north", "--json").stdout)
    second = json.loads(called("ask", "Next?", "--thread", first["thread_id"], "--into", "a.sqlite", "--json").stdout)
    assert (first["labels"], second["unresolved_ids"]) == ({"site": "north"}, [])
    assert first["sources"][0] in [source for citation in second["citations"] for source in citation["sources"]]


def test_replay_shows_every_answer_of_a_batchs_capture(cli, sse_server):
    cli("batch", "-", "--into", "answers.sse", stdin=b"id,question\na,First?\nb,Second?\n")
    shown = map(json.loads, cli("replay", "answers.sse", "--json").stdout.splitlines())
    assert sorted(row["text"] for row in shown) == sorted(answer.text for answer in sse_server.answers)
    assert len(sse_server.answers) == 2
