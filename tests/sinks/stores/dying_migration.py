"""`dying_migration.py TARGET`: for each number on stdin, a writer opens the store and is killed after so many steps."""

import itertools
import os
import signal
import sys

import ssepipe
from ssepipe.sinks.targets import sink_for


def die_after(steps, kind):
    query, taken = kind.query, itertools.count(1)

    def step(connection, sql, *parameters):
        rows = query(connection, sql, *parameters)
        if not sql.strip().startswith(("SELECT", "PRAGMA")) and next(taken) == steps:
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    kind.query = step


if __name__ == "__main__":
    sink = sink_for(sys.argv[1])
    for line in sys.stdin:
        if not (child := os.fork()):
            die_after(int(line), sys.modules[type(sink).__module__]._Connection)
            ssepipe.wait(sink.open(ssepipe.StreamInfo(stream_id="question")))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
