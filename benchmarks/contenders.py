"""The clients in the race. Each returns a context manager, and a function that reads one stream to its text."""

import contextlib
import json

import aiohttp


async def join_text(events):
    parts = []
    async for event in events:
        if event.data == "[DONE]":
            break
        chunk = json.loads(event.data)
        if chunk["type"] == "text-delta":
            parts.append(chunk["delta"])
    return "".join(parts)


def aiohttp_session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


def by_hand(url, _):
    """The loop people write themselves. Not a library, and not a conforming parser."""
    session = aiohttp_session()

    async def one():
        parts, rest = [], b""
        async with session.get(url) as response:
            async for piece in response.content.iter_any():
                *lines, rest = (rest + piece).split(b"\n")
                for line in lines:
                    if line.startswith(b"data:") and line != b"data: [DONE]":
                        chunk = json.loads(line[5:])
                        if chunk["type"] == "text-delta":
                            parts.append(chunk["delta"])
        return "".join(parts)

    return session, one


def bytes_only(url, _):
    """The floor: read the body and do nothing with it."""
    session = aiohttp_session()

    async def one():
        async with session.get(url) as response:
            async for _ in response.content.iter_any():
                pass

    return session, one


def launchdarkly(url, _):
    from ld_eventsource.async_client import AsyncSSEClient
    from ld_eventsource.config.async_connect_strategy import AsyncConnectStrategy

    session = aiohttp_session()

    async def one():
        async with AsyncSSEClient(AsyncConnectStrategy.http(url, session=session)) as client:
            return await join_text(client.events)

    return session, one


def httpx_sse(url, _):
    import httpx
    from httpx_sse import aconnect_sse

    client = httpx.AsyncClient(limits=httpx.Limits(max_connections=None), timeout=60)

    async def one():
        async with aconnect_sse(client, "GET", url) as source:
            return await join_text(source.aiter_sse())

    return client, one


def httpx2(url, _):
    import httpx2

    client = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None), timeout=60)

    async def one():
        async with client.sse(url, max_event_size=None) as source:
            return await join_text(source)

    return client, one


def sdk(url, workload):
    if workload == "openai":
        from openai import AsyncOpenAI

        client = AsyncOpenAI(api_key="key", base_url=url)
        create = client.chat.completions.create
    else:
        from anthropic import AsyncAnthropic

        client = AsyncAnthropic(api_key="key", base_url=url)
        create = client.messages.create

    async def one():
        events = await create(model="m", max_tokens=99, messages=[{"role": "user", "content": "question"}], stream=True)
        if workload == "openai":
            return "".join([event.choices[0].delta.content or "" async for event in events if event.choices])
        return "".join([event.delta.text async for event in events if event.type == "content_block_delta"])

    return client, one


def _ssepipe(url, workload, consume):
    import ssepipe

    if workload in VENDORS:
        client = getattr(ssepipe, VENDORS[workload])("m", api_key="key", base_url=url)
    else:
        client = (ssepipe.Vera if workload == "cited" else ssepipe.Novo)(api_key="key", base_url=url)
    return client, lambda: consume(client.run("run_1") if isinstance(client, ssepipe.Novo) else client.ask("question"))


def result(url, workload):
    async def consume(stream):
        return (await stream.result()).text

    return _ssepipe(url, workload, consume)


def iterated(url, workload):
    async def consume(stream):
        return "".join([chunk.delta async for chunk in stream if chunk.type == "text-delta"])

    return _ssepipe(url, workload, consume)


def piped(url, workload):
    from ssepipe import from_http
    from ssepipe import operators as op

    dialect = {"cited": "vera", "openai": "openai-chat", "anthropic": "anthropic"}.get(workload, "novo")
    stages = [op.frame(), op.decode(dialect), op.reconnect_on_eof(), op.dedupe_by_cursor()]
    stages += [op.resolve_citations()] * (workload == "cited")

    async def one():
        return (await from_http(url).pipe(*stages, op.assemble())).text

    return contextlib.nullcontext(), one


VENDORS = {"openai": "OpenAIChat", "anthropic": "Anthropic"}
LIBRARIES = {"launchdarkly": launchdarkly, "httpx_sse": httpx_sse, "httpx2": httpx2}
OURS = {"result": result, "iterated": iterated, "piped": piped}
CONTENDERS = {"bytes_only": bytes_only, "by_hand": by_hand, "sdk": sdk, **LIBRARIES, **OURS}
