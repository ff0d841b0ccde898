"""The commands as scripts use them."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ssepipe
from ssepipe.testing import Cut, DifferentReplay, Refuse, Stall, answer, cite, novo, paper, run, sources, text

RESTART = novo("model-step-restart", attempt=2, supersededTextIds=["t"])
REDRAFTED = run(text("Take 500 mg.\n", id="t")[:-1], RESTART, text("Take 50 mg.", id="t"))


def saved(script):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in script).encode()


def test_ask_prints_the_answer_with_its_references(cli, sse_server):
    sse_server.add_answer(answer(sources(paper(5, "A trial", doi="10.5555/a")), f"At ~$5, {cite('rest', 5)}."))
    done = cli("ask", "-", stdin=b"What helps?\n")
    assert (done.returncode, done.stderr, sse_server.requests[0].question) == (0, "", "What helps?")
    assert re.fullmatch(r"At ~\$5, rest \[1\]\.\n\n\[1\] A trial · .*https://doi.org/10.5555/a\n", done.stdout)


def test_json_holds_the_final_answer_and_into_keeps_it(cli, sse_server):
    sse_server.faults = [Cut(), DifferentReplay()]
    done = cli("ask", "Dose?", "--json", "--tool", "medcalc", "--suggestions", "--into", "kept.sse")
    result, meant = json.loads(done.stdout), sse_server.answers[0]
    assert (result["status"], result["text"], result["thread_id"]) == ("completed", meant.text, meant.thread_id)
    assert [(c["claim"], [s["sourceId"] for s in c["sources"]]) for c in result["citations"]] == meant.citations
    assert result["cards"] and result["suggestions"] and "reconnecting" in done.stderr
    assert ssepipe.wait(ssepipe.replay("kept.sse").result()).text == meant.text


def test_a_stock_endpoint_gets_its_own_headers_and_no_key_of_veras(cli, sse_server):
    headers = ["-H", "X-Team: a:b", "--header-env", "X-Token=TOKEN", "--bearer-env", "TOKEN"]
    done = cli("ask", "Hello", "--url", sse_server.chat_url, *headers, TOKEN="secret")
    sent = sse_server.requests[0].headers
    assert (sent["x-team"], sent["x-token"], sent["authorization"]) == ("a:b", "secret", "Bearer secret")
    assert "x-api-key" not in sent
    assert sse_server.answers[0].text.strip() in done.stdout


@pytest.mark.parametrize(
    ("question", "faults", "code", "status"),
    [
        ("[error]", [], 1, "failed"),
        ("Dose?", [Cut(), Refuse(204)], 3, "incomplete"),
        ("[abort]", [], 4, "cancelled"),
        ("[stop]", [], 5, "declined"),
    ],
)
def test_the_exit_code_tells_the_status(called, sse_server, question, faults, code, status):
    sse_server.faults = faults
    done = called("ask", question)
    assert done.returncode == code
    assert done.stderr.splitlines()[-1].startswith(f"ssepipe: {status}: ")
    assert (f"\n[{status.upper()}. " in done.stdout) == (status != "declined")


@pytest.mark.parametrize(
    ("arguments", "variables", "advice"),
    [
        (["ask", "Dose?"], {"VERA_API_KEY": ""}, "ssepipe: set the environment variable VERA_API_KEY"),
        (["ask", "Dose?", "--into", "answers.docx"], {}, "answers.docx"),
        (["ask", " "], {}, "empty"),
        (["ask", "Dose?", "--json", "--plain"], {}, "do not go together"),
        (["ask", "Dose?", "-H", "sk-secret"], {}, "NAME: VALUE"),
        (["tail", "run_1", "--bearer-env", "sk-secret"], {}, "not set"),
        (["tail", "run_1", "--after", "x"], {}, "--after"),
        (["replay", "missing.sse", "--into", "copy.sse"], {}, "No such file"),
        (["repaly"], {}, "repaly"),
    ],
)
def test_a_mistake_gets_one_line(called, sse_server, arguments, variables, advice):
    done = called(*arguments, **variables)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert advice in done.stderr and "sk-secret" not in done.stderr
    assert not sse_server.requests and not list(Path().iterdir())


def test_a_sink_that_cannot_be_written(cli):
    Path("taken").touch()
    done = cli("replay", "--into", "taken/by-a-file.sse", stdin=saved(answer("Hello.")))
    assert (done.returncode, done.stderr.count("\n")) == (6, 1)


def test_replay_reads_a_pipe_by_name_and_leaves_out_withdrawn_text(cli):
    done = cli("replay", "/dev/stdin", stdin=saved(REDRAFTED))
    assert (done.returncode, done.stdout) == (0, "Take 50 mg.\n")


def test_text_that_the_output_cannot_encode_is_escaped(cli):
    done = cli("replay", stdin=saved(answer("Age ≥65")), PYTHONIOENCODING="ascii")
    assert done.stdout == "Age \\u226565\n"


def test_tail_is_live_and_says_what_is_withdrawn(started, sse_server):
    sse_server.add_run("r", REDRAFTED)
    sse_server.faults = [Stall(frames=REDRAFTED.index(RESTART))]
    process = started("tail", "r", "--idle-timeout", "1")
    assert process.stdout.readline() == "Take 500 mg.\n"
    assert process.stdout.read() == '\n[withdrawn: the last 13 characters, from "Take 500 mg."]\n\nTake 50 mg.\n'
    assert process.wait() == 0


def test_chunks_mark_a_withdrawal_and_end_with_the_result(cli, sse_server):
    sse_server.add_run("r", REDRAFTED)
    *chunks, result = map(json.loads, cli("tail", "r", "--chunks").stdout.splitlines())
    assert [chunk["cursor"] for chunk in chunks] == list(range(len(REDRAFTED)))
    assert [chunk["type"] for chunk in chunks if chunk.get("withdrawal")] == [RESTART["type"]]
    assert (result["type"], result["text"]) == ("result", "Take 50 mg.")


def test_a_url_that_carries_an_answer_is_read_as_one(cli, sse_server):
    done = cli("tail", f"{sse_server.url}/v1/runs/run_sample/stream", "--bearer-env", "NOVO_API_KEY", "--json")
    result = json.loads(done.stdout)
    assert (result["dialect"], result["text"]) == ("novo", sse_server.transcript("run_sample").text)


def test_a_url_gets_no_key_unasked(cli, sse_server):
    done = cli("tail", f"{sse_server.url}/v1/runs/run_sample/stream")
    assert (done.returncode, "authorization" in sse_server.requests[0].headers) == (1, False)


def test_plain_events_come_once_across_a_cut(cli, sse_server):
    sse_server.add_run("r", [b"id: 1\nevent: tick\ndata: one\n\n", *text("two")], cursors=range(2, 9))
    sse_server.faults = [Cut(frames=2)]
    done = cli("tail", f"{sse_server.url}/v1/runs/r/stream", "--bearer-env", "NOVO_API_KEY", "--events", "--json")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert events[0] == {"event": "tick", "id": "1", "data": "one"}
    assert (len(events), done.returncode, len(sse_server.requests)) == (4, 0, 2)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_is_quiet_and_keeps_what_arrived(started, sse_server, stop):
    sse_server.add_run("r", REDRAFTED)
    sse_server.faults = [Stall(frames=REDRAFTED.index(RESTART))]
    process = started("tail", "r", "--into", "kept.sse")
    process.stdout.readline()
    process.send_signal(stop)
    assert (process.wait(), process.stderr.read()) == (128 + stop, "")
    assert "[INCOMPLETE. " in process.stdout.read()
    assert ssepipe.wait(ssepipe.replay("kept.sse").result(check=False)).text == "Take 500 mg.\n"


@pytest.mark.parametrize("arguments", [["tail", "run_sample"], ["demo"]])
def test_a_closed_pipe_is_quiet(started, sse_server, arguments):
    sse_server.pace = 0.05
    process = started(*arguments)
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, "")


def test_serve_prints_settings_that_work(started, cli):
    process = started("serve", "--pace", "0")
    settings = dict(process.stdout.readline().removeprefix("export ").strip().split("=") for _ in range(12))
    assert {"OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "GOOGLE_GEMINI_BASE_URL"} < settings.keys()
    novo_client = ssepipe.Novo(settings["NOVO_API_KEY"], settings["NOVO_BASE_URL"])
    assert ssepipe.wait(novo_client.run("run_sample").result()).text

    second = cli("serve", "--port", settings["NOVO_BASE_URL"].rpartition(":")[2])
    assert (second.returncode, "already in use" in second.stderr) == (2, True)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ssepipe", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and "replay" in done.stdout
    assert not loaded & {"aiohttp", "reactivex", "rich", "pandas", "pyarrow", "pytest"}
