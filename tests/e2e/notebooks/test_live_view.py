"""The live view, in a real kernel."""

import re
import time

import pytest
from jupyter_client.manager import start_new_kernel

import ssepipe
from ssepipe.testing import Cut, Refuse, Server, Stall, answer, novo, run, text, tool

each_way = pytest.mark.parametrize("call", ["await stream.show()", "ssepipe.wait(stream.show())"])


class Kernel:
    def __init__(self, manager, client):
        self._manager, self._client = manager, client

    def run(self, code, interrupt_on=None, delay=0):
        """The messages that the kernel addressed to this cell."""
        messages = []

        def see(message):
            nonlocal interrupt_on
            messages.append(message)
            if interrupt_on and re.search(interrupt_on, html_of(message)):
                interrupt_on = None
                time.sleep(delay)  # until the cell has left its own code
                self._manager.interrupt_kernel()

        self._client.execute_interactive(code, output_hook=see, stop_on_error=False, timeout=30)
        return messages

    def value(self, expression):
        [message] = of_type(self.run(expression), "execute_result")
        return message["content"]["data"]["text/plain"]


def html_of(message):
    return message["content"].get("data", {}).get("text/html", "").partition("</style>")[2]


def of_type(messages, *types):
    return [message for message in messages if message["msg_type"] in types]


def views(messages):
    return [html_of(message) for message in of_type(messages, "display_data", "update_display_data")]


def tracebacks(messages):
    return [message["content"]["traceback"] for message in of_type(messages, "error")]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("jupyter")))
        manager, client = start_new_kernel()
    yield Kernel(manager, client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def server(kernel):
    with Server() as server:
        access = f"{server.api_key!r}, {server.url!r}"
        kernel.run(f"import ssepipe; vera, novo = ssepipe.Vera({access}), ssepipe.Novo({access})")
        yield server


@each_way
def test_one_view_grows_in_its_own_cell_at_a_bounded_rate(kernel, server, call):
    server.pace = 0.005
    server.add_answer(answer(text(*(f"word{n} " for n in range(200)))))
    began = time.monotonic()
    messages = kernel.run(f"stream = vera.ask('x'); result = {call}")
    seconds = time.monotonic() - began

    assert len(of_type(messages, "display_data")) == 1
    updates = of_type(messages, "display_data", "update_display_data")
    assert len({message["content"]["transient"]["display_id"] for message in updates}) == 1
    first, *live, last = views(messages)
    assert "Waiting as of" in first
    assert any(0 < view.count("word") < 200 and "Streaming as of" in view for view in live)
    assert not any("INCOMPLETE" in view for view in live)
    assert len(live) <= seconds / 0.2
    assert "Completed" in last
    assert last.count("word") == 200


@each_way
def test_interrupting_closes_the_connection_and_keeps_the_partial_result(kernel, server, call):
    server.faults = [Stall(frames=4)]
    server.add_answer(answer(text("Take 5", "00 mg")))
    messages = kernel.run(f"stream = vera.ask('x'); {call}", interrupt_on="Take 5")

    assert "Stopped" in views(messages)[-1]
    assert tracebacks(messages) == [["Interrupted: ssepipe has stopped reading."]]
    assert kernel.value("str(stream.snapshot().status), stream.snapshot().text") == "('incomplete', 'Take 5')"
    ssepipe.wait(server.until_idle())
    assert kernel.value("stream").endswith(": incomplete>")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "code",
    [
        "await novo.tree('r').into(ssepipe.sinks.Notebook())",
        "await asyncio.gather(novo.run('r').show(), novo.run('r').result())",
        "await novo.run('r').pipe(ops.do_action(lambda chunk: display(HTML(f'</style>{chunk.raw}'))))",
        "async for chunk in novo.run('r'): display(HTML(f'</style>{chunk.raw}'))",
        "for chunk in novo.run('r'): display(HTML(f'</style>{chunk.raw}'))",
    ],
)
def test_an_interrupt_is_one_line_however_the_stream_is_read(kernel, server, code):
    script = run(text("So far", id="t")[:-1], text("never"))
    server.add_run("r", script)
    server.faults = [Stall(frames=next(n for n, chunk in enumerate(script, 1) if chunk.get("delta")))] * 2
    kernel.run("import asyncio; from IPython.display import HTML; from reactivex import operators as ops")
    messages = kernel.run(code, interrupt_on="So far", delay=0.3)
    assert tracebacks(messages) == [["Interrupted: ssepipe has stopped reading."]]


def test_the_clock_of_a_quiet_stream_keeps_running_and_stops_with_it(kernel, server):
    server.faults = [Stall(frames=4)]
    server.add_answer(answer(text("Take 5", "00 mg")))
    *live, last = views(kernel.run("await vera.ask('x').show()", interrupt_on=">([2-9]|[0-9]{2}) s<"))
    assert len({re.search(r">(\d+) s<", view)[1] for view in live if "Take 5" in view}) > 1
    assert "<script" not in last
    assert views(kernel.run("import asyncio; await asyncio.sleep(1.2)")) == []


def test_withdrawn_text_disappears_and_activity_shows(kernel, server):
    draft = [{"type": "text-start", "id": "t"}, {"type": "text-delta", "id": "t", "delta": "A wrong draft"}]
    progress = novo("progress", "progress", text="Counting rows", phase="tool")
    restart = novo("model-step-restart", "restart", supersededTextIds=["t"])
    script = run(tool("search", output={}), draft, progress, restart, text("Right"))
    server.add_run("run_1", script)
    server.faults = [Cut(frames=script.index(restart)), Refuse(503, retry_after=1)]
    *live, last = views(kernel.run("result = await novo.run('run_1').show()"))

    assert any(
        all(s in view for s in ("A wrong draft", "Counting rows", "search", "Reconnecting as of")) for view in live
    )
    assert "Right" in last
    assert "2 reconnects" in last
    assert "draft" not in last
    assert "Counting rows" not in last


def test_a_sink_and_a_stream_of_an_earlier_cell_show_in_the_cell_that_starts_them(kernel, server):
    kernel.run("view = ssepipe.sinks.Notebook(); ssepipe.wait(vera.ask('first').into(view))")
    kernel.run("stream = vera.ask('second')")
    messages = kernel.run("result = ssepipe.wait(stream.into(view))")
    assert len(of_type(messages, "display_data")) == 1
    assert "second" in views(messages)[-1]


def test_a_cell_that_ends_in_the_result_shows_it_once(kernel, server):
    messages = kernel.run("await vera.ask('x').show()")
    assert views(messages)[-1] == ""
    assert "Completed" in html_of(of_type(messages, "execute_result")[0])
    assert "Completed" in views(kernel.run("await vera.ask('x').show();"))[-1]


def test_a_failure_is_shown_and_raised(kernel, server):
    messages = kernel.run("await vera.ask('[error]').show()")
    assert "FAILED" in views(messages)[-1]
    assert of_type(messages, "error")[0]["content"]["ename"] == "Failed"
