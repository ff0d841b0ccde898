import asyncio
import gc
import weakref

import pytest

import ssepipe

OPEN = {
    "vera": lambda: ssepipe.Vera().ask("Dose?"),
    "novo": lambda: ssepipe.Novo().run("run_sample"),
    "openai": lambda: ssepipe.OpenAIChat("sample").ask("Dose?"),
}


async def iterate(stream, folder):
    return [chunk async for chunk in stream]


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("service", OPEN)
@pytest.mark.parametrize(
    "consume",
    [iterate, lambda stream, folder: stream.result(), lambda stream, folder: stream.into(folder / "runs.sqlite")],
    ids=["async for", "result", "into"],
)
async def test_a_finished_stream_is_freed_without_the_garbage_collector(
    sse_server, tmp_path, no_collector, service, consume
):
    stream = OPEN[service]()
    kept = await consume(stream, tmp_path)
    parts = [weakref.ref(stream), weakref.ref(stream._shared.run.assembler.fold.reducer)]
    del stream
    await asyncio.sleep(0.1)
    assert kept
    assert [part() for part in parts] == [None, None]
