"""An HTTP proxy, named in the usual environment variables."""

import base64
import select
import socket

import aiohttp
import pytest
from support.raw_server import KEY, QUICK, bytes_of, whole
from yarl import URL

import ssepipe
from ssepipe.testing import Cut, Reset

STREAM = (b"data: 1\n\n", None)


def forward(exchange):
    tunnel = exchange.method == "CONNECT"
    target = URL(f"//{exchange.target}" if tunnel else exchange.target)
    with socket.create_connection(("127.0.0.1", target.port)) as service:
        if tunnel:
            exchange.send(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            first, _, rest = exchange.raw.removesuffix(exchange.body).partition(b"\r\n")
            kept = [line for line in rest.splitlines(keepends=True) if not line.startswith(b"Proxy-")]
            service.sendall(b"".join([first, b"\r\n", *kept, b"\r\n", exchange.body]))
        other = {service: exchange.socket, exchange.socket: service}
        while data := (ready := select.select(other, [], [])[0][0]).recv(2**16):
            other[ready].sendall(data)


@pytest.fixture
def proxy(serve):
    return serve(forward)


async def test_an_answer_resumes_through_a_proxy(proxy, sse_server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    sse_server.faults = [Cut(), Reset(0.7)]
    result = await ssepipe.Vera(retry=QUICK).ask("Dose?").result()
    assert result.text == sse_server.answers[0].text
    assert [request.method for request in proxy.requests] == ["POST", "GET", "GET"]


@pytest.mark.parametrize(
    ("settings", "tls", "used"),
    [
        ({"http_proxy": "{url}"}, False, True),
        ({"HTTP_PROXY": "127.0.0.1:{port}"}, False, True),
        ({"HTTP_PROXY": "{url}"}, True, False),
        ({"HTTPS_PROXY": "{url}"}, True, True),
        ({"HTTPS_PROXY": "{url}"}, False, False),
        ({"ALL_PROXY": "{url}"}, True, True),
        ({"HTTP_PROXY": "{url}", "http_proxy": ""}, False, False),
        ({"ALL_PROXY": "{url}", "NO_PROXY": "*"}, False, False),
        ({"ALL_PROXY": "{url}", "NO_PROXY": "localhost, 127.0.0.1"}, True, False),
        ({"ALL_PROXY": "{url}", "no_proxy": "127.0.0.1:{service}"}, False, False),
        ({"ALL_PROXY": "{url}", "no_proxy": "127.0.0.1:{port}"}, False, True),
        ({"ALL_PROXY": "{url}", "NO_PROXY": "localhost"}, False, True),
        ({"ALL_PROXY": "{url}", "NO_PROXY": "::1,127.0.0.0/8"}, False, False),
        ({"ALL_PROXY": "{url}", "NO_PROXY": "127.1.0.0/16"}, False, True),
    ],
)
async def test_the_environment_decides(serve, proxy, trust, monkeypatch, settings, tls, used):
    service = serve(whole(), tls)
    for name, value in settings.items():
        monkeypatch.setenv(name, value.format(url=proxy.url, port=proxy.port, service=service.port))
    assert await bytes_of(ssepipe.from_http(service.url, ssl=trust)) == STREAM
    assert [request.method for request in proxy.requests] == ["CONNECT" if tls else "GET"] * used


async def test_each_redirect_is_judged_anew(serve, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "localhost")
    other = serve(whole())
    first = serve(whole(b"", 307, Location=f"{other.url}/"))
    assert await bytes_of(ssepipe.from_http(f"http://localhost:{first.port}")) == STREAM
    assert [request.target for request in proxy.requests] == [f"{other.url}/"]


@pytest.mark.parametrize("in_session", [False, True])
async def test_a_tunnel_keeps_both_sides_credentials_apart(serve, proxy, trust, monkeypatch, in_session):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//me:pass%40word@"))
    service, keys = serve(whole(), tls=True), {"x-api-key": KEY}
    async with aiohttp.ClientSession(headers=keys) as session:
        options = {"session": session} if in_session else {"headers": keys}
        assert await bytes_of(ssepipe.from_http(service.url, ssl=trust, **options)) == STREAM
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"me:pass@word").decode()
    assert KEY.encode() not in proxy.requests[0].raw
    assert service.requests[0].headers["x-api-key"] == KEY
    assert "Proxy-Authorization" not in service.requests[0].headers


@pytest.mark.parametrize(("reply", "tries"), [(whole(b"", 407), 1), (whole(b"", 502), 3), (b"", 3), (b"?\r\n\r\n", 3)])
async def test_a_tunnel_that_fails_has_sent_no_question(serve, trust, monkeypatch, reply, tries):
    proxy, service = serve(reply), serve(whole(), tls=True)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//me:password@"))
    with pytest.raises(ssepipe.Unreachable) as raised:
        await ssepipe.Vera(KEY, service.url, ssl=trust, retry=QUICK).ask("Dose?").result()
    assert len(proxy.requests) == tries
    assert raised.value.partial.info.taken is False
    assert "password" not in str(raised.value)


@pytest.mark.parametrize("setting", ["socks5://me:password@127.0.0.1:{}", "http://me:password@127.0.0.1:{}x"])
async def test_a_proxy_that_cannot_be_used_is_not_bypassed(serve, proxy, monkeypatch, setting):
    monkeypatch.setenv("ALL_PROXY", setting.format(proxy.port))
    service = serve(whole())
    _, error = await bytes_of(ssepipe.from_http(service.url))
    assert str(error) == "ALL_PROXY does not name an http:// or https:// proxy"
    assert not service.connections
