"""The dialects that come with ssepipe, and the parts for writing another.

Attributes:
    AI_SDK: The AI SDK's UI message stream.
    NUMBERED: The same, from a server that gives its frames ids and honours `Last-Event-ID`.
    WORKFLOW: The same, through Vercel's Workflow transport.
    VERA: Vera's cited answers.
    NOVO: A Novo run.
    NOVO_WORKER: A worker of a Novo run.
    OPENAI_CHAT: OpenAI's Chat Completions, and compatible servers.
    OPENAI_RESPONSES: OpenAI's Responses.
    ANTHROPIC: Anthropic's Messages.
    GEMINI: Gemini's `streamGenerateContent`.
    PLAIN: Any event stream, read as a browser reads it.
"""

from typing import TYPE_CHECKING

import lazy_loader

from ssepipe.operators.answer.details import Details
from ssepipe.operators.protocol.dialect import PLAIN, Dialect, Recovery, never
from ssepipe.operators.protocol.endings import Ending, FinishEnding, StockEnding
from ssepipe.operators.protocol.parts import CallWriter, Parts, PartWriter, TextWriter
from ssepipe.operators.protocol.translator import Translator

if TYPE_CHECKING:
    from ssepipe.operators.dialects.ai_sdk import AI_SDK, NUMBERED
    from ssepipe.operators.dialects.anthropic import ANTHROPIC
    from ssepipe.operators.dialects.gemini import GEMINI
    from ssepipe.operators.dialects.novo import NOVO, NOVO_WORKER
    from ssepipe.operators.dialects.openai_chat import OPENAI_CHAT
    from ssepipe.operators.dialects.openai_responses import OPENAI_RESPONSES
    from ssepipe.operators.dialects.vera import VERA
    from ssepipe.operators.dialects.workflow import WORKFLOW
else:  # each on first use, so that nobody pays for another service's classes
    _DIALECTS = {
        "ai_sdk": ["AI_SDK", "NUMBERED"],
        "novo": ["NOVO", "NOVO_WORKER"],
        "anthropic": ["ANTHROPIC"],
        "gemini": ["GEMINI"],
        "openai_chat": ["OPENAI_CHAT"],
        "openai_responses": ["OPENAI_RESPONSES"],
        "vera": ["VERA"],
        "workflow": ["WORKFLOW"],
    }
    __getattr__, _, _ = lazy_loader.attach(__name__, _DIALECTS, _DIALECTS)

__all__ = [
    "AI_SDK",
    "ANTHROPIC",
    "GEMINI",
    "NOVO",
    "NOVO_WORKER",
    "NUMBERED",
    "OPENAI_CHAT",
    "OPENAI_RESPONSES",
    "PLAIN",
    "VERA",
    "WORKFLOW",
    "CallWriter",
    "Details",
    "Dialect",
    "Ending",
    "FinishEnding",
    "PartWriter",
    "Parts",
    "Recovery",
    "StockEnding",
    "TextWriter",
    "Translator",
    "never",
]
