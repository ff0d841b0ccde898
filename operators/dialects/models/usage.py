"""Token counts in the form that OpenAI's two protocols use."""

from ssepipe.operators.chunks import Usage, UsageReported
from ssepipe.operators.dialects.models.fields import lookup, total
from ssepipe.operators.values.json_text import Json


def openai_usage(usage: Json, input_name: str, output_name: str) -> UsageReported:
    read, written = lookup(usage, int, input_name), lookup(usage, int, output_name)
    reasoning = _first(usage, (f"{output_name}_details", "reasoning_tokens"), ("reasoning_tokens",))
    if reasoning and total(read, written, reasoning) == usage.get("total_tokens"):  # xAI counts reasoning apart
        written = total(written, reasoning)
    details = f"{input_name}_details"
    counts = Usage(
        input_tokens=read,
        output_tokens=written,
        reasoning_tokens=reasoning,
        cache_read_tokens=_first(
            usage, (details, "cached_tokens"), ("prompt_cache_hit_tokens",), ("cache_read_input_tokens",)
        ),
        cache_write_tokens=_first(usage, (details, "cache_write_tokens"), ("cache_creation_input_tokens",)),
    )
    return UsageReported(counts, usage)


def _first(usage: Json, *paths: tuple[str, ...]) -> int | None:
    return next((count for path in paths if (count := lookup(usage, int, *path)) is not None), None)
