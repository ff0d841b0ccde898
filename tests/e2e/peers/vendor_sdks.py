"""Asks through each vendor's own SDK, which finds the sample server by its usual variables."""

import json
from typing import NamedTuple

import anthropic
import openai
from google import genai


class Reading(NamedTuple):
    text: str
    reasoning: str
    calls: list  # (name, input)
    citations: list  # (claim, [url])
    usage: tuple | None


def openai_chat(question):
    messages = [{"role": "user", "content": question}]
    with openai.OpenAI(max_retries=0) as client:
        options = {"stream": True, "stream_options": {"include_usage": True}}
        chunks = list(client.chat.completions.create(model="m", messages=messages, **options))
    deltas = [choice.delta for chunk in chunks for choice in chunk.choices]
    text = "".join(delta.content or "" for delta in deltas)
    calls = {}
    for call in (call for delta in deltas for call in delta.tool_calls or []):
        calls.setdefault(call.index, [call.function.name, ""])[1] += call.function.arguments
    notes = [note["url_citation"] for delta in deltas for note in delta.to_dict().get("annotations", [])]
    usage = chunks[-1].usage
    return Reading(
        text,
        "".join(getattr(delta, "reasoning_content", "") for delta in deltas),
        [(name, json.loads(arguments)) for name, arguments in calls.values()],
        [(text[note["start_index"] : note["end_index"]], [note["url"]]) for note in notes],
        usage and (usage.prompt_tokens, usage.completion_tokens),
    )


def openai_responses(question):
    with openai.OpenAI(max_retries=0) as client:
        events = list(client.responses.create(model="m", input=question, stream=True))

    def of_type(name):
        return [event for event in events if event.type == f"response.{name}"]

    text = "".join(event.delta for event in of_type("output_text.delta"))
    notes = [note for event in of_type("content_part.done") for note in event.part.annotations]
    items = [event.item for event in of_type("output_item.done")]
    usage = next((event.response.usage for event in of_type("completed") + of_type("incomplete")), None)
    return Reading(
        text,
        "".join(event.delta for event in of_type("reasoning_summary_text.delta")),
        [(item.name, json.loads(item.arguments)) for item in items if item.type == "function_call"],
        # The span is the link. In the samples, its claim goes back to the last line or link.
        [(text[: note.start_index].split("\n")[-1].split("))")[-1].strip(), [note.url]) for note in notes],
        usage and (usage.input_tokens, usage.output_tokens),
    )


def anthropic_messages(question):
    messages = [{"role": "user", "content": question}]
    with (
        anthropic.Anthropic(max_retries=0) as client,
        client.messages.stream(model="m", max_tokens=100, messages=messages) as stream,
    ):
        message = stream.get_final_message()
    texts = [block for block in message.content if block.type == "text"]
    return Reading(
        "".join(block.text for block in texts),
        "".join(block.thinking for block in message.content if block.type == "thinking"),
        [(block.name, block.input) for block in message.content if block.type == "tool_use"],
        [(block.text, [citation.url for citation in block.citations]) for block in texts if block.citations],
        (message.usage.input_tokens + message.usage.cache_read_input_tokens, message.usage.output_tokens),
    )


def gemini(question):
    with genai.Client(vertexai=False) as client:
        chunks = list(client.models.generate_content_stream(model="m", contents=question))
    parts = [part for chunk in chunks for part in chunk.parts]
    text = "".join(part.text or "" for part in parts if not part.thought)
    grounding, usage = chunks[-1].candidates[0].grounding_metadata, chunks[-1].usage_metadata
    citations = [
        (
            text.encode()[support.segment.start_index : support.segment.end_index].decode(),
            [grounding.grounding_chunks[at].web.uri for at in support.grounding_chunk_indices],
        )
        for support in (grounding.grounding_supports if grounding else [])
    ]
    return Reading(
        text,
        "".join(part.text for part in parts if part.thought),
        [(part.function_call.name, part.function_call.args) for part in parts if part.function_call],
        citations,
        (usage.prompt_token_count, (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)),
    )


SDKS = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic_messages,
    "gemini": gemini,
}
ERRORS = (openai.APIError, anthropic.APIError, genai.errors.APIError)
