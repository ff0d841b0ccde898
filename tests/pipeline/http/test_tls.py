from datetime import UTC, datetime

import pytest
from support.raw_server import KEY, QUICK, bytes_of, whole

import ssepipe

EXPIRED = {"not_before": datetime(2020, 1, 1, tzinfo=UTC), "not_after": datetime(2021, 1, 1, tzinfo=UTC)}


@pytest.mark.parametrize(
    ("trusted", "certificate", "reason"),
    [(False, {}, "issuer"), (True, {"name": "localhost"}, "mismatch"), (True, EXPIRED, "expired")],
)
async def test_a_bad_certificate_is_refused_once_and_leaves_the_question_unasked(
    serve, trust, trusted, certificate, reason
):
    server = serve(whole(), tls=True, **certificate)
    with pytest.raises(ssepipe.Unreachable, match=f"not trusted.*{reason}") as raised:
        await ssepipe.Vera(KEY, server.url, ssl=trust if trusted else None, retry=QUICK).ask("Dose?").result()
    assert (server.connections, server.requests) == (1, [])
    assert raised.value.partial.info.taken is False


async def test_https_to_a_plain_port_says_why(sse_server, trust):
    _, error = await bytes_of(ssepipe.from_http(sse_server.url.replace("http:", "https:"), ssl=trust))
    assert isinstance(error, ssepipe.Unreachable)
    assert "SSL" in str(error) or "WRONG_VERSION" in str(error) or "RECORD" in str(error)
