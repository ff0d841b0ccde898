"""Cancels work after each step that any of its tasks takes, which is at each of their awaits."""

import asyncio
import gc
import itertools
import warnings
from collections.abc import Coroutine


class _Counted(Coroutine):
    def __init__(self, coroutine, after_step):
        self._coroutine, self._after_step = coroutine, after_step

    def send(self, value):
        try:
            return self._coroutine.send(value)
        finally:
            self._after_step()

    def throw(self, *error):
        try:
            return self._coroutine.throw(*error)
        finally:
            self._after_step()

    def __await__(self):
        raise NotImplementedError


async def _trial(work, whom, step):
    loop, me, steps, faults = asyncio.get_running_loop(), asyncio.current_task(), [], []
    loop.set_exception_handler(lambda _, fault: faults.append(fault))

    def after_step():
        steps.append(None)
        if len(steps) == step or (whom == "all, again and again" and step < len(steps) < step + 8):
            # Ahead of all that is ready to run, so that new tasks have not taken their first step.
            loop.call_soon(cancel)
            loop._ready.rotate()

    def cancel():
        others = asyncio.all_tasks() - {me}
        for task in {"the caller": {caller}, "all but the caller": others - {caller}}.get(whom, others):
            task.cancel()

    loop.set_task_factory(lambda _, coroutine, **options: asyncio.Task(_Counted(coroutine, after_step), **options))
    caller = asyncio.create_task(work())
    assert (await asyncio.wait([caller], timeout=30))[0], f"it hangs after step {step}"
    reached = len(steps) >= step
    for _ in range(100):
        if left := asyncio.all_tasks() - {me}:
            assert (await asyncio.wait(left, timeout=20))[0], f"after step {step}, these are left: {left}"
    loop.set_task_factory(None)
    return reached, None if caller.cancelled() else caller.exception() or caller.result(), faults


def at_every_step(work, whom):
    """Runs `work()` on a new loop for each step, and yields its result, its exception or None once no task is left."""
    for step in itertools.count(1):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ResourceWarning)
            reached, outcome, faults = asyncio.run(_trial(work, whom, step))
            gc.collect(1)
        assert (faults, [str(w.message) for w in caught if w.category is ResourceWarning]) == ([], []), step
        yield outcome
        if not reached:
            assert step > 3
            return


WHOM = ["the caller", "all", "all but the caller", "all, again and again"]
