"""The dialect that those of the model APIs are variants of."""

from ssepipe.operators.answer.details import Details
from ssepipe.operators.answer.result import Result
from ssepipe.operators.chunks import Chunk, Start
from ssepipe.operators.dialects.models.bare_json import frame_bare_json
from ssepipe.operators.dialects.models.fields import lookup
from ssepipe.operators.protocol.dialect import Dialect, Recovery, never, recover_if_transient, refused_for_key_or_rate
from ssepipe.operators.protocol.endings import FinishEnding
from ssepipe.operators.values.errors import Refused
from ssepipe.operators.values.request import Request

_NO_QUOTA = {"insufficient_quota", "billing_hard_limit_reached", "enforced_spend_limit_reached"}


class LastEventEnding(FinishEnding):
    """For a protocol that has a final event: a connection that stays open after it is not waited on."""

    def see(self, chunk: Chunk) -> None:
        super().see(chunk)
        self.closing = self.outcome is not None


def opening_chunk(message_id: str | None, model: str | None) -> Start:
    """The chunk that opens an answer. `model` is the service's own name for it, often with a version."""
    return Start(message_id, {"model": model} if model else None)


class _ModelName(Details):
    def fields(self, result: Result) -> dict[str, str | None]:
        return {"model": lookup(result.message.metadata, str, "model")}


def _not_taken(refusal: Refused) -> bool:
    """After a 500 or a gateway's timeout, the model may have started on the question."""
    return refusal.http_status in (400, 404, 413, 422, 503, 529) or refused_for_key_or_rate(refusal)


def _recover(refusal: Refused, opening: Request) -> Recovery:
    """A rate limit passes, but an exhausted quota does not."""
    error = lookup(refusal.detail, dict, "error")
    codes = {refusal.code, lookup(error, str, "type"), lookup(error, str, "details", "error_code")}
    return Recovery.GIVE_UP if codes & _NO_QUOTA else recover_if_transient(refusal, opening)


MODEL_API = Dialect(
    name="model-api",
    resume=never,
    resumes="never",
    recover=_recover,
    not_taken=_not_taken,
    id_headers={"request_id": "x-request-id"},
    preprocess=frame_bare_json,
    details=_ModelName,
)
