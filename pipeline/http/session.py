"""The session for requests that bring none of their own."""

import asyncio
from collections import Counter

import aiohttp

_sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}
_users: Counter[asyncio.AbstractEventLoop] = Counter()


class SharedSession:
    """A loop's requests share one session, which closes with the last of them: a client has nothing to close.

    They share its DNS cache, but neither cookies nor connections. When a pooled connection turns out to be dead,
    nobody can tell whether the question was taken.
    """

    async def __aenter__(self) -> aiohttp.ClientSession:
        loop = self._loop = asyncio.get_running_loop()
        if loop not in _sessions:
            connector = aiohttp.TCPConnector(force_close=True, limit=0)
            _sessions[loop] = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        _users[loop] += 1
        return _sessions[loop]

    async def __aexit__(self, *_: object) -> None:
        _users[self._loop] -= 1
        if not _users[self._loop]:
            del _users[self._loop]
            await _sessions.pop(self._loop).close()
