import json

import pytest


@pytest.mark.parametrize("service", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_ask_a_model(called, sse_server, service):
    done = called("ask", "Why?", "--service", service, "--model", "small", "--body", '{"seed": 1}', "--json")
    assert (done.returncode, json.loads(done.stdout)["text"]) == (0, sse_server.answers[0].text)
    assert (sse_server.requests[0].service, sse_server.requests[0].json["seed"]) == (service, 1)


def test_a_batch_for_a_model_is_asked_once(called, sse_server, tmp_path):
    (tmp_path / "questions.txt").write_text("Why?\nHow?\n")
    for _ in range(2):
        done = called("batch", "questions.txt", "--service", "anthropic", "--model", "small", "--into", "a.sqlite")
        assert done.returncode == 0
    assert [request.json["model"] for request in sse_server.requests] == ["small", "small"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "small"], "choose a --service"),
        (["--service", "gemini"], "needs --model"),
        (["--service", "other", "--model", "small"], "takes one of"),
        (["--service", "gemini", "--model", "small", "--body", "[]"], "JSON object"),
        (["--service", "gemini", "--model", "small", "--thread", "t"], "--thread does not work"),
    ],
)
def test_options_that_do_not_fit(called, sse_server, arguments, message):
    done = called("ask", "Why?", *arguments)
    assert (done.returncode, sse_server.requests) == (2, [])
    assert message in done.stderr
