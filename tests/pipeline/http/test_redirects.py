import aiohttp
import pytest
from support.raw_server import KEY, QUICK, bytes_of, whole

import ssepipe

STREAM = (b"data: 1\n\n", None)
KEYS = {"Authorization": f"Bearer {KEY}", "x-api-key": KEY, "Cookie": f"id={KEY}", "X-Anything": KEY}


def moved(location, status=307):
    return whole(b"", status, Location=location)


def moving(status, then=whole(), to="/there"):  # noqa: B008
    return lambda exchange: then if exchange.target == "/there" else moved(to, status)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_another_origin_gets_the_cursor_but_no_key(serve, status):
    other = serve(whole())
    first = serve(moved(other.url, status))
    headers = {**KEYS, "Last-Event-ID": "7"}
    assert await bytes_of(ssepipe.from_http(f"{first.url}/?key={KEY}", headers=headers)) == STREAM
    assert KEY.encode() not in other.requests[0].raw
    assert other.requests[0].headers["Last-Event-ID"] == "7"


async def test_another_name_for_the_same_port_is_another_origin(serve):
    server = serve(lambda exchange: moving(307, to=f"http://localhost:{server.port}/there")(exchange))
    assert await bytes_of(ssepipe.from_http(server.url, headers=KEYS)) == STREAM
    assert [KEY.encode() in request.raw for request in server.requests] == [True, False]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("carrier", ["headers", "auth", "cookies", "middlewares"])
async def test_the_keys_of_a_session_stay_behind_too(serve, carrier):
    async def sign(request, send):
        request.headers["x-signature"] = KEY
        return await send(request)

    keys = {"headers": KEYS, "auth": aiohttp.BasicAuth("me", KEY), "cookies": {"id": KEY}, "middlewares": [sign]}
    other = serve(moving(307))
    first = serve(moved(other.url))
    async with aiohttp.ClientSession(**{carrier: keys[carrier]}) as session:
        assert await bytes_of(ssepipe.from_http(first.url, session=session)) == STREAM
    usual = {"Host", "Accept", "Accept-Encoding", "Cache-Control", "User-Agent"}
    assert set(first.requests[0].headers) > usual
    assert [set(request.headers) for request in other.requests] == [usual, usual]


async def test_another_origin_cannot_steer_a_key_back(serve):
    first = serve(lambda exchange: moving(307, to=other.url)(exchange))
    other = serve(moved(f"{first.url}/there"))
    assert await bytes_of(ssepipe.from_http(first.url, headers=KEYS)) == STREAM
    assert KEY.encode() not in first.requests[1].raw


async def test_a_refusal_by_another_origin_is_explained(serve):
    first = serve(moved(serve(whole(b"", 401)).url))
    with pytest.raises(ssepipe.Refused, match="another origin, which is not sent the key"):
        await ssepipe.Novo(KEY, first.url).run("run_1").result()


@pytest.mark.parametrize("status", [307, 308])
async def test_a_question_follows_within_its_origin_only(serve, status):
    server = serve(moving(status))
    assert await bytes_of(ssepipe.from_http(server.url, json="Dose?", headers=KEYS)) == STREAM
    assert (server.requests[1].body, server.requests[1].headers["x-api-key"]) == (b'"Dose?"', KEY)

    other = serve(whole())
    with pytest.raises(ssepipe.Refused, match="not sent the question"):
        await ssepipe.Vera(KEY, serve(moved(other.url, status)).url).ask("Dose?").result()
    assert not other.connections


@pytest.mark.parametrize("status", [401, 429, 503])
async def test_a_question_that_was_taken_and_redirected_is_not_asked_again(serve, status):
    server = serve(moving(303, then=whole(b"", status)))
    result = await ssepipe.Vera(KEY, server.url, retry=QUICK).ask("Dose?").result(check=False)
    assert [request.method for request in server.requests] == ["POST", "GET"]
    assert str(status) in result.info.error
    assert result.info.taken is not False


async def test_tls_is_not_given_up(serve, trust):
    plain = serve(whole())
    _, error = await bytes_of(ssepipe.from_http(serve(moved(plain.url), tls=True).url, ssl=trust))
    assert "HTTPS to plain HTTP" in str(error)
    assert not plain.connections


@pytest.mark.parametrize("location", ["file:///nothing", "ftp://127.0.0.1/", "http://[", "http://127.0.0.1:99999/"])
async def test_an_address_that_is_not_http_is_refused(serve, location):
    _, error = await bytes_of(ssepipe.from_http(serve(moved(location)).url))
    assert "not HTTP" in str(error)


async def test_credentials_in_a_location_do_not_replace_the_key(serve):
    server = serve(lambda exchange: moving(307, to=f"http://me:pw@127.0.0.1:{server.port}/there")(exchange))
    assert await bytes_of(ssepipe.from_http(server.url, headers=KEYS)) == STREAM
    assert server.requests[1].headers["Authorization"] == f"Bearer {KEY}"
