"""Streams that show, only by small signs, that something is missing."""

import pytest
from support.offline import result_of
from support.scripted import DONE, Reply, serving, text_block, wire

import ssepipe
from ssepipe.testing import novo

START, FINISH = {"type": "start", "messageId": "m1"}, {"type": "finish"}
STEP, STEP_END = {"type": "start-step"}, {"type": "finish-step"}
QUICK = ssepipe.Retry(attempts=2, max_delay=0)


async def read(client, *replies):
    async with serving(lambda n, _: replies[min(n, len(replies) - 1)]) as (url, _):
        if client is ssepipe.Novo:
            stream = client("key", url, retry=QUICK).run("run_1")
        else:
            stream = client(url, retry=QUICK).ask("Q")
        result = await stream.result(check=False)
    return result.status, result.text


@pytest.mark.parametrize("end", ["cut", "clean"])
@pytest.mark.parametrize("then", [[], [{"type": "text-end", "id": "b"}]])
async def test_one_merged_stream_finishes_while_the_other_goes_on(end, then):
    other = [START, STEP, *text_block("Give 2", id="b", closed=False)]
    head = wire(START, STEP, *text_block("Plan. "), *other, STEP_END, FINISH, *then)
    assert await read(ssepipe.AiSdk, Reply(head, end=end), Reply(status=204)) == ("incomplete", "Plan. Give 2")


@pytest.mark.parametrize(("closed", "last"), [(True, b""), (False, DONE)])
async def test_two_starts_need_only_one_finish(closed, last):
    body = wire(START, {"type": "start"}, STEP, *text_block("Hi", closed=closed), STEP_END, FINISH) + last
    assert await read(ssepipe.AiSdk, Reply(body, end="cut"), Reply(status=204)) == ("completed", "Hi")


async def test_a_replay_of_only_the_second_merged_stream_replaces_nothing():
    second = [{"type": "start", "messageId": "m2"}, *text_block("take ", "it."), FINISH]
    head = wire(START, *text_block("Do not "), FINISH, *second[:3])
    outcome = await read(ssepipe.AiSdk, Reply(head, end="cut"), Reply(wire(*second) + DONE))
    assert outcome == ("incomplete", "Do not take ")


async def test_a_run_that_resumes_inside_a_later_part_with_the_same_id_has_a_gap():
    head = wire(novo("run-meta"), STEP, *text_block("One. "), STEP_END, first_id=0)
    rest = wire(*text_block("Do not ", "take it.")[2:], STEP_END, novo("terminal", status="completed"), first_id=9)
    status, _ = await read(ssepipe.Novo, Reply(head), Reply(rest))
    assert status == "incomplete"


@pytest.mark.parametrize("step_ended", [[], [STEP_END]])
async def test_a_workflow_that_resumes_too_far_on_has_a_gap(step_ended):
    head = Reply(wire(START, STEP, *text_block("One. "), *step_ended), headers={"x-workflow-run-id": "w"})
    rest = Reply(wire(*text_block("Do not ", "take it.")[2:], STEP_END, FINISH) + DONE)
    status, _ = await read(ssepipe.Workflow, head, rest)
    assert status == "incomplete"


@pytest.mark.parametrize(
    ("chunks", "kept"),
    [
        ([*text_block("Take 5", closed=False), STEP, *text_block("Use 10 mg."), STEP_END, FINISH], "Take 5"),
        ([*text_block("One. "), *text_block("Two."), STEP_END, FINISH], "One. "),
        ([*text_block("Plan. "), STEP_END, FINISH, START, *text_block("Give 2", closed=False)], "Plan. Give 2"),
    ],
    ids=["a step runs again with other words", "an ended part gets other words", "a second stream is cut"],
)
async def test_a_workflow_is_neither_spliced_nor_shortened(chunks, kept):
    reply = Reply(wire(START, STEP, *chunks), headers={"x-workflow-run-id": "w"})
    assert await read(ssepipe.Workflow, reply, Reply(status=404)) == ("incomplete", kept)


@pytest.mark.parametrize(("end", "status"), [([], "incomplete"), ([FINISH], "declined")])
def test_a_declined_stream_does_not_end_the_one_merged_after_it(end, status):
    declined = {"type": "finish", "finishReason": "content-filter"}
    assert result_of(wire(START, declined, START, *text_block("Give 2"), *end), "ai-sdk").status == status
