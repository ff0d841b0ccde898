"""For tests that interrupt a process while its questions are under way."""

import asyncio
import contextlib
import math
import os
import signal
import subprocess
import sys
import time

from ssepipe.testing import Server


class HeldServer(Server):
    """Answers its first `free` requests, and keeps later ones waiting until `release`."""

    def __init__(self, free=0, **options):
        super().__init__(**options)
        self.free, self.arrived = free, 0

    def release(self):
        self.free = math.inf

    async def _handle(self, *arguments):
        self.arrived = number = self.arrived + 1
        while number > self.free:
            await asyncio.sleep(0.01)
        return await super()._handle(*arguments)


def until(condition):
    while not condition():
        time.sleep(0.01)


def heed_ctrl_c():
    """Tests that run as a background job would pass on a SIGINT that is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def python(server, *arguments):
    """A process whose clients ask `server`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "preexec_fn": heed_ctrl_c}
    with subprocess.Popen([sys.executable, *arguments], env=os.environ | server.env, **options) as child:
        try:
            yield child
        finally:
            child.kill()
