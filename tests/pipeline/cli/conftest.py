import os
import signal
import subprocess
import sys

import pexpect
import pyte
import pytest

from ssepipe.cli import main

COMMAND = [sys.executable, "-m", "ssepipe"]


def heed_ctrl_c():
    """Tests that run as a background job would pass on a SIGINT that is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("COLUMNS", "LINES", "FORCE_COLOR", "NO_COLOR", "PYTHONUNBUFFERED"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("PYTHONUTF8", "1")


@pytest.fixture
def cli(sse_server):
    """Runs the command in a pipe, with the sample server in its environment."""

    def run(*arguments, stdin=b"", **variables):
        done = subprocess.run([*COMMAND, *arguments], input=stdin, capture_output=True, env=os.environ | variables)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def called(sse_server, monkeypatch, capsys):
    """Like `cli`, but in this process, for tables of cases."""

    def call(*arguments, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "argv", ["ssepipe", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def started(sse_server):
    """Starts the command in a pipe, and leaves it running."""
    processes = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        processes.append(
            subprocess.Popen([*COMMAND, *arguments], encoding="utf-8", env=os.environ, preexec_fn=heed_ctrl_c, **pipes)
        )
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


class Session:
    """The command on a real pty, whose output goes to a terminal emulator."""

    def __init__(self, arguments, rows, columns, stdin):
        def prepare():
            heed_ctrl_c()
            if stdin:
                os.dup2(os.open(stdin, os.O_RDONLY), 0)

        self.process = pexpect.spawn(
            COMMAND[0], [*COMMAND[1:], *arguments], dimensions=(rows, columns), env=os.environ, preexec_fn=prepare
        )
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self.received = b""
        self._parser = pyte.ByteStream(self.screen)

    @property
    def text(self):
        """The scrollback and the screen."""
        above = ("".join(line[x].data for x in range(self.screen.columns)) for line in self.screen.history.top)
        return "\n".join(line.rstrip() for line in [*above, *self.screen.display]).strip()

    def wait_for(self, *texts):
        while not all(text in self.text for text in texts):
            assert self._read(), self.text

    def finish(self):
        while self._read():
            pass
        return self.process.wait()

    def _read(self):
        try:
            data = self.process.read_nonblocking(65536, timeout=30)
        except pexpect.EOF:
            return False
        self.received += data
        self._parser.feed(data)
        return True


@pytest.fixture
def terminal(sse_server):
    sessions = []

    def start(*arguments, rows=24, columns=90, stdin=None):
        sessions.append(Session(arguments, rows, columns, stdin))
        return sessions[-1]

    yield start
    for session in sessions:
        session.process.close()
