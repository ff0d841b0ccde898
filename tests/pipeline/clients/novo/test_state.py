import copy
import pickle
import tracemalloc
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.novo_frames import (
    END,
    FINISH,
    META,
    START,
    asked,
    call,
    data,
    delta,
    output,
    resolved,
    result_of,
    state_of,
    states_of,
    through,
)

from ssepipe import ToolError, novo


def progress(text, **fields):
    return data("progress", f"novo-progress:{fields.get('workerRef', 'run_1')}", text=text, **fields)


def changes(values):
    values = list(values)
    return [value for at, value in enumerate(values) if at == 0 or value != values[at - 1]]


def test_status_follows_the_run():
    script = [data("run-meta", status="queued"), START, asked("a"), resolved("a"), asked("q", "question")]
    assert changes(state.status for state in states_of(*script, resolved("q"), END)) == [
        "queued",
        "running",
        "waiting_for_approval",
        "running",
        "waiting_for_input",
        "running",
        "completed",
    ]


def test_a_finished_run_does_not_seem_to_wait_while_it_is_replayed():
    result = result_of(data("run-meta", status="completed", progressEnabled=True), START, asked("a"))
    assert (result.run.status, result.run.open_pauses, result.run.ended) == ("completed", [], False)
    assert result.status == "incomplete"


@pytest.mark.parametrize(
    ("meta", "line"),
    [
        (data("run-meta", status="queued", progressEnabled=True), "Thinking…"),
        (data("worker-meta", status="running", progressEnabled=True), "Thinking…"),
        (data("run-meta", status="running", progressEnabled=False), None),
        (data("run-meta", status="completed", progressEnabled=True), None),
    ],
)
def test_progress_starts_as_thinking(meta, line):
    assert getattr(state_of(meta).progress, "text", None) == line


@pytest.mark.parametrize(
    "boundary",
    [
        delta("Answer"),
        data("model-step-restart", attempt=2),
        asked("a"),
        data("step-terminal", status="paused"),
        END,
    ],
)
def test_progress_is_cleared(boundary):
    assert state_of(META, progress("Reading"), boundary).progress is None


@pytest.mark.parametrize(
    "other",
    [
        START,
        FINISH,
        {"type": "text-start", "id": "txt-0"},
        {"type": "reasoning-start", "id": "reasoning-0"},
        call("c", "read"),
        data("step-restart", attempt=2),
        data("heartbeat", beat=1),
        data("task", workerRef="w", status="completed"),
    ],
)
def test_progress_is_replaced_and_otherwise_stays(other):
    assert state_of(META, progress("Planning"), progress("Reading"), other).progress.text == "Reading"


def test_progress_returns_after_text():
    states = states_of(META, delta("a"), progress("Reading"), delta("b"), delta("c"))
    assert changes(state.progress and state.progress.text for state in states) == ["Thinking…", None, "Reading", None]


def test_a_workers_line_does_not_replace_the_runs():
    script = [META, progress("Waiting"), progress("Counting", workerRef="w")]
    state = state_of(*script)
    assert (state.progress.text, state.worker_progress["w"].text) == ("Waiting", "Counting")
    assert state == state_of(*script) == copy.deepcopy(state) != state_of(*script, progress("Adding", workerRef="w"))
    assert not state_of(*script, data("task", workerRef="w", status="completed")).worker_progress


def test_on_a_workers_stream_its_line_is_the_progress():
    script = [progress("Counting", workerRef="w"), data("worker-terminal", status="completed")]
    states = states_of(*script, dialect="novo-worker")
    assert (states[0].progress.text, states[-1].progress, states[-1].ended) == ("Counting", None, True)


def test_workspace_and_browser_sessions():
    sessions = [("a", "started"), ("b", "started"), ("a", "updated"), ("a", "closed")]
    state = state_of(
        data("workspace", status="ready", previewUrls=["https://example.com"]),
        *(data("browser-session", sessionId=id, status=status) for id, status in sessions),
    )
    assert (state.workspace.status, state.workspace.preview_urls) == ("ready", ["https://example.com"])
    assert [(s.session_id, s.status) for s in state.browser_sessions] == [("a", "closed"), ("b", "started")]


@pytest.mark.parametrize("ids", [("t1", "t2"), (None, None)])
def test_task_cards_are_reconciled(ids):
    state = state_of(
        data("task", ids[0], workerRef="w1", role="worker", label="Sum", status="started"),
        data("task", ids[1], workerRef="w2", role="advisor", status="started"),
        data("task", ids[0], workerRef="w1", status="completed", summary="42"),
    )
    assert [(t.worker_ref, t.role, t.label, t.status, t.summary) for t in state.tasks] == [
        ("w1", "worker", "Sum", "completed", "42"),
        ("w2", "advisor", None, "started", None),
    ]
    assert state.tasks[1:] == [state.tasks[-1]]


def test_pauses_are_paired_with_their_resolutions():
    opening = [META, asked("a", toolName="publish"), asked("q", "question")]
    assert [pause.id for pause in state_of(*opening).open_pauses] == ["a", "q"]

    state = state_of(*opening, resolved("a", decision="deny", reason="Not yet."))
    approval, question = state.pauses
    assert (approval.kind, approval.tool_name) == ("approval_request", "publish")
    assert (approval.closed.decision, approval.closed.reason) == ("deny", "Not yet.")
    assert (state.open_pauses, state.status) == ([question], "waiting_for_input")

    assert not state_of(*opening, resolved("a"), resolved("q", status="cancelled")).open_pauses


def test_a_resolution_with_another_id_is_paired_by_its_tool_call():
    (pause,) = state_of(asked("a", toolCallId="c"), resolved("r", toolCallId="c")).pauses
    assert (pause.opened.id, pause.closed.id) == ("a", "r")


def test_a_resolution_without_its_request_is_kept():
    (pause,) = state_of(resolved("a", kind="approval_request", toolName="rm", decision="deny")).pauses
    assert (pause.request, pause.kind, pause.tool_name) == (None, "approval_request", "rm")


def test_a_pause_that_timed_out_is_no_longer_open():
    result = result_of(META, asked("a"), data("terminal", status="cancelled", terminalReason="interaction_timeout"))
    assert (result.status, result.run.open_pauses, result.run.pauses[0].closed) == ("cancelled", [], None)


def test_followups_are_user_turns():
    followups = [data("followup-replayed", id=id, text=text) | {"transient": True} for id, text in ["1x", "2y"]]
    result = result_of(META, START, delta("One."), FINISH, *followups, START, delta("Two."), FINISH, END)
    assert result.text == "One.Two."
    assert [(turn.id, turn.text) for turn in result.run.user_turns] == [("1", "x"), ("2", "y")]
    assert novo.conversation(result) == [("assistant", "One."), ("user", "x"), ("user", "y"), ("assistant", "Two.")]


def test_incidents_are_listed():
    families = ["tool-result-overflow", "compaction", "tool-server-unavailable", "http-connection-unavailable"]
    assert [chunk.type for chunk in state_of(*map(data, families)).incidents] == [f"data-novo-{f}" for f in families]


def test_pauses_and_workers_are_on_the_timeline():
    cards = [data("task", workerRef="w", label="Sum", status=status) for status in ("started", "started", "failed")]
    spans = result_of(META, *cards, asked("a", toolName="publish"), resolved("a"), asked("b", "question")).timeline
    assert [(span.kind, span.label, span.end is not None) for span in spans] == [
        ("worker", "Sum", True),
        ("pause", "publish", True),
        ("pause", "question", False),
    ]


def test_states_never_change_and_end_as_the_result():
    cards = [data("task", "t", workerRef="w", status=status) for status in ("started", "completed")]
    script = [META, cards[0], asked("a"), resolved("a"), cards[1], delta("x"), delta("y"), END]
    copies = []
    states = through(script, novo.run_states(), lambda source: source.do_action(lambda s: copies.append(copy.copy(s))))
    assert states == copies
    assert (states[1].tasks[0].status, states[1].pauses) == ("started", [])
    assert states[-1] == result_of(*script).run == pickle.loads(pickle.dumps(states[-1]))


def test_keeping_every_state_takes_memory_in_proportion():
    def peak(count):
        cards = [data("task", workerRef=f"w{n}", status="started") for n in range(count)]
        tracemalloc.start()
        try:
            assert len(states_of(*cards)[-1].tasks) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(2000) < 6 * peak(500)


def test_usage_is_the_receipt_and_turns_keep_their_own():
    turns = [
        data("step-terminal", status="paused", usage={"costCents": 2, "cacheReadTokens": 0}, chargeId="ch"),
        data("step-terminal", usage={"costCents": 3, "cacheReadTokens": 9}, chargeId="ch", modelFinishReason="stop"),
    ]
    result = result_of(META, *turns, data("usage", costCents=50, inputTokens=7, outputTokens=8), END)
    assert (result.usage.cost_cents, result.usage.input_tokens, result.usage.output_tokens) == (50, 7, 8)
    assert [(t.usage.cost_cents, t.charge_id, t.read_cache) for t in result.turns] == [
        (2, "ch", False),
        (3, "ch", True),
    ]
    assert result.finish_reason == "stop"
    assert result_of(META, *turns).usage is None


def test_ids_come_from_the_first_chunk_if_there_are_no_headers():
    result = result_of(data("run-meta", runId="r", threadId="t", agentId="a"), END)
    assert (result.run_id, result.thread_id, result.agent_id) == ("r", "t", "a")


TOOLS = [
    *(call(id, name, n=1) for id, name in zip("abcde", ["read", "edit", "terminal", "publish", "gone"], strict=True)),
    data("model-step-restart", supersededToolCallIds=["e"]),
    {"type": "tool-output-error", "toolCallId": "a", "errorText": "No such file."},
    output("b", {"type": "tool-output-error", "code": "stale", "retryable": True, "action": "Read it."}),
    output("c", {"exitCode": 0}) | {"preliminary": True},
    output("c", {"exitCode": 2}),
    {"type": "tool-output-denied", "toolCallId": "d"},
    output("e", "late"),
]


def test_tool_calls_have_names_and_one_form_of_error():
    calls = result_of(META, *TOOLS, END).tool_calls
    assert [(c.name, c.state, c.error) for c in calls] == [
        ("read", "output-error", ToolError("No such file.")),
        ("edit", "output-available", ToolError(None, "stale", True, "Read it.")),
        ("terminal", "output-available", None),
        ("publish", "output-denied", None),
    ]
    assert through(TOOLS, novo.finished_calls()) == calls


def test_content_ids_are_scoped_to_their_step():
    parts = result_of(START, delta("a"), FINISH, START, delta("b"), FINISH).message.parts
    assert [part["text"] for part in parts if part["type"] == "text"] == ["a", "b"]


@pytest.mark.parametrize(
    ("field", "left"),
    [
        ("supersededTextIds", ["reasoning", "tool-read", "source-url"]),
        ("supersededReasoningIds", ["text", "tool-read", "source-url"]),
        ("supersededToolCallIds", ["text", "reasoning", "source-url"]),
        ("supersededSourceIds", ["text", "reasoning", "tool-read"]),
        ("supersededPartIds", []),
    ],
)
def test_a_model_step_restart_removes_only_what_it_names(field, left):
    source = {"type": "source-url", "sourceId": "x", "url": "https://example.com"}
    parts = [delta("a", "x"), {"type": "reasoning-start", "id": "x"}, call("x", "read"), source, delta("Kept.")]
    message = result_of(*parts, data("model-step-restart", **{field: ["x"]})).message
    assert [part["type"] for part in message.parts] == [*left, "text", "data-novo-model-step-restart"]


def test_a_step_restart_removes_nothing():
    assert result_of(META, delta("Kept."), data("step-restart", attempt=2, supersededAttempt=1), END).text == "Kept."


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([asked, resolved]), st.sampled_from("abcde")), max_size=25))
def test_open_pauses_are_those_asked_and_not_resolved_in_every_state(events):
    waiting, expected = {}, []
    for event, id in events:
        waiting.setdefault(id) if event is asked else waiting.pop(id, None)
        expected.append(list(waiting))
    states = states_of(META, *(event(id) for event, id in events))
    seen = [[pause.id for pause in state.open_pauses] for state in states]
    assert [ids for ids, _ in groupby(seen)] == [ids for ids, _ in groupby([[], *expected])]
    for state in states:
        pauses = state.open_pauses
        assert [pauses[n] for n in range(-len(pauses), len(pauses))] == pauses[:] * 2
        assert pickle.loads(pickle.dumps(pauses)) == pauses


@pytest.mark.parametrize("chunk_id", [None, "id-{}"])
def test_the_message_keeps_only_the_latest_heartbeat_and_progress_lines(chunk_id):
    updates = [
        data(family, chunk_id and chunk_id.format(f"{ref}{n}"), beat=n, workerRef=ref)
        for n in range(50)
        for family, ref in [("heartbeat", None), ("progress", None), ("progress", "w")]
    ]
    _, *kept = result_of(META, *updates).message.parts
    assert [(part["type"], part["data"]) for part in kept] == [(last["type"], last["data"]) for last in updates[-3:]]
    assert len(result_of(*updates, dialect="ai-sdk").message.parts) == 150
