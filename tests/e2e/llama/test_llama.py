"""A real llama.cpp server with a small real model, behind a proxy that cuts connections."""

import asyncio
import contextlib
import http.client
import socket
import subprocess
import time

import pytest
from support.paths import ROOT

import ssepipe

pytestmark = [pytest.mark.llama, pytest.mark.slow, pytest.mark.timeout(600)]
FOLDER = ROOT / "build/llama"
QUESTION = "What is the capital of France?"
PROTOCOLS = {
    "chat": (ssepipe.OpenAIChat, "/v1", "max_tokens"),
    "responses": (ssepipe.OpenAIResponses, "/v1", "max_output_tokens"),
    "messages": (ssepipe.Anthropic, "", "max_tokens"),
}


def is_ready(port):
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200


@pytest.fixture(scope="module")
def llama_port(tmp_path_factory):
    assert (FOLDER / "model.gguf").exists(), "`make test-llama` installs llama.cpp and the model"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [FOLDER / "env/bin/llama-server", "--model", FOLDER / "model.gguf", "--offline", "--no-ui"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "512", "--threads", "1", "--parallel", "1"]
    log = tmp_path_factory.mktemp("llama") / "log"
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield port
        finally:
            server.kill()


class Proxy:
    """Passes bytes on. After as many events as the next of `cuts` says, it closes the connection."""

    def __init__(self, port):
        self.port, self.cuts, self.questions = port, [], 0

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
        upward = asyncio.create_task(self._forward(from_client, to_server))
        try:
            while line := await from_server.readline():
                to_client.write(line)
                if line == b"\n" and self.cuts:
                    self.cuts[0] -= 1
                    if not self.cuts[0]:
                        del self.cuts[0]
                        to_client.write(b"\r\n0\r\n\r\n")  # a clean end, which HTTP cannot tell from a whole answer
                        break
        finally:
            upward.cancel()
            to_server.close()
            to_client.close()

    async def _forward(self, reader, writer):
        while data := await reader.read(65536):
            self.questions += data.count(b"POST /")
            writer.write(data)
        writer.close()


@pytest.fixture
async def proxy(llama_port):
    proxy = Proxy(llama_port)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    proxy.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield proxy
    server.close()


def client(protocol, proxy, limit=40, **options):
    kind, path, limit_name = PROTOCOLS[protocol]
    return kind("smol", base_url=proxy.url + path, body={"temperature": 0, limit_name: limit}, **options)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_whole_cut_and_asked_again(protocol, proxy):
    whole = await client(protocol, proxy).ask(QUESTION, keep_chunks=True).result()
    assert "Paris" in whole.text
    assert whole.usage.input_tokens > whole.usage.output_tokens > 0

    texts = set()
    for events in range(1, len(whole.log)):
        proxy.cuts, proxy.questions = [events], 0
        result = await client(protocol, proxy).ask(QUESTION).result(check=False)
        assert proxy.questions == 1
        assert whole.text.startswith(result.text)
        assert result.status == "incomplete" or (result.status, result.text) == ("completed", whole.text)
        texts.add(result.text)
    assert len(texts) > 3

    proxy.cuts, proxy.questions = [6], 0
    again = await client(protocol, proxy, retry=ssepipe.Retry(ask_again=True)).ask(QUESTION).result()
    assert (again.text, proxy.questions) == (whole.text, 2)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_length_limit_is_incomplete(protocol, proxy):
    result = await client(protocol, proxy, limit=3).ask(QUESTION).result(check=False)
    assert (result.status, result.finish_reason, result.usage.output_tokens) == ("incomplete", "length", 3)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_server_takes_a_turn_back(protocol, proxy):
    model = client(protocol, proxy, limit=30)
    first = await model.ask(QUESTION).result()
    second = await model.ask("And of Italy?", **model.follow_up_options(first, {})).result(check=False)
    assert "Rome" in second.text
