"""`ssepipe serve`."""

import asyncio
import contextlib
import os
import shlex

from ssepipe.cli.exits import Exit, say
from ssepipe.operators.values.errors import UsageError
from ssepipe.testing import Server


async def serve_samples(port: int, faults: float, pace: float, seed: int) -> Exit:
    async with contextlib.AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(Server(port=port, faults=faults, pace=pace, seed=seed))
        except OSError as error:
            raise UsageError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
        print(*(f"export {name}={shlex.quote(value)}" for name, value in server.env.items()), sep="\n", flush=True)
        say(f"serving sample data at {server.url} until Ctrl-C")
        say("with those variables, try `ssepipe ask 'What is the dose?'` or `ssepipe tail run_sample`")
        with contextlib.suppress(asyncio.CancelledError):  # Ctrl-C is how it is meant to end
            await asyncio.Event().wait()
    return Exit.COMPLETED
