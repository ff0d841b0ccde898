"""A key that is fetched anew for each request."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

import attrs

from ssepipe.operators.values.errors import Unreachable, UsageError
from ssepipe.operators.values.request import Request

KeyFunction = Callable[[], str | Awaitable[str]]
ApiKey = str | KeyFunction


@attrs.frozen(repr=False)  # the function's repr may show its credentials
class KeySource:
    function: KeyFunction
    header: str
    prefix: str

    def applies_to(self, request: Request) -> bool:
        """A header that the caller has set stands."""
        return self.header.lower() not in map(str.lower, request.headers)

    async def signed(self, request: Request, timeout: float | None, *, resuming: bool) -> Request:
        """`request` with a fresh key. While `resuming`, a failure of the function counts as an outage."""
        function = self.function
        try:
            async with asyncio.timeout(timeout):
                # A plain function may block, as most that fetch a token do.
                key = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
                key = await key if inspect.isawaitable(key) else key
        except Exception as error:
            failure = Unreachable(f"the api_key function raised {type(error).__name__}")
            failure.permanent = not resuming
            raise failure from error
        if not isinstance(key, str) or not key.strip():
            raise UsageError("the api_key function must return the key, as a string that is not empty")
        return request.with_header(self.header, self.prefix + key.strip())
