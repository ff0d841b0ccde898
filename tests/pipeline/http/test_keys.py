"""Keys and questions stay out of errors, tracebacks, reprs and logs, even if the service echoes them."""

import json
import logging
import socket
import traceback

import pytest
from support.raw_server import KEY, QUICK, bytes_of, head, whole

import ssepipe

QUESTION = "Is this patient's dose right?"
REPLIES = {
    "hang-up": b"",
    "not HTTP": f"{KEY} {QUESTION}\r\n\r\n".encode(),
    "bad header": f"HTTP/1.1 200 OK\r\n{KEY} {QUESTION}\r\n\r\n".encode(),
    "long header": head(X_Long=KEY * 10_000),
    "unknown coding": whole(Content_Encoding="br"),
    "echo as code": whole(json.dumps({"code": KEY, "message": f"bad key {KEY}"}).encode(), 503),
    "echo as text": whole(f"bad key {KEY}".encode(), 401),
    "echo as type": whole(Content_Type=f"text/{KEY}"),
    "echo as location": whole(b"", 307, Location=f"ftp://me:{KEY}@127.0.0.1/{KEY}"),
    "endless redirect": whole(b"", 307, Location=f"/?key={KEY}"),
    "cut": head(Transfer_Encoding="chunked"),
    "closed port": None,
}


def everything_shown(error):
    shown = traceback.format_exception(error)
    while error:
        shown += [repr(error), repr(vars(error)), repr(getattr(getattr(error, "partial", None), "timeline", ""))]
        error = error.__cause__ or error.__context__
    return "".join(shown)


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
async def test_nothing_shows_them(serve, caplog, reply):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}" if reply is None else serve(reply).url
        vera, novo = ssepipe.Vera(KEY, url, retry=QUICK), ssepipe.Novo(KEY, url, retry=QUICK)
        sources = [
            vera.ask(QUESTION),
            novo.run("run_1"),
            ssepipe.from_http(f"{url}/?key={KEY}"),
            ssepipe.from_http(url, headers={"x-token": KEY}, json=QUESTION),
        ]
        errors = [(await bytes_of(source))[1] for source in sources]
    assert all(errors)
    shown = "".join(map(everything_shown, errors)) + repr([sources, vera, novo, vera.transport]) + caplog.text
    assert KEY not in shown
    assert QUESTION not in shown
    assert "the pipeline raised" not in shown


async def test_credentials_that_clash_are_a_usage_error(serve):
    url = serve(whole()).url.replace("//", f"//me:{KEY}@")
    _, error = await bytes_of(ssepipe.from_http(url, headers={"Authorization": KEY}))
    assert isinstance(error, ssepipe.UsageError)
    assert KEY not in everything_shown(error)


async def test_cookies_and_netrc_are_not_sent(serve, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine localhost login me password placeholder\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = serve(
        lambda exchange: whole() if exchange.target == "/a" else whole(b"", 307, Location="/a", Set_Cookie="a=1")
    )
    await bytes_of(ssepipe.from_http(f"http://localhost:{server.port}"))
    assert not {"Cookie", "Authorization"} & set(server.requests[1].headers)
