"""The dialects that come with ssepipe, and the parts for writing another."""

from typing import TYPE_CHECKING

import lazy_loader

from ssepipe.operators.answer.details import Details
from ssepipe.operators.protocol.dialect import PLAIN, Dialect, Recovery, never
from ssepipe.operators.protocol.endings import Ending, FinishEnding, StockEnding
from ssepipe.operators.protocol.translator import Translator

if TYPE_CHECKING:
    from ssepipe.operators.dialects.ai_sdk import AI_SDK, NUMBERED
    from ssepipe.operators.dialects.novo import NOVO, NOVO_WORKER
    from ssepipe.operators.dialects.vera import VERA
    from ssepipe.operators.dialects.workflow import WORKFLOW
else:  # each on first use, so that nobody pays for another service's classes
    _DIALECTS = {
        "ai_sdk": ["AI_SDK", "NUMBERED"],
        "novo": ["NOVO", "NOVO_WORKER"],
        "vera": ["VERA"],
        "workflow": ["WORKFLOW"],
    }
    __getattr__, _, _ = lazy_loader.attach(__name__, _DIALECTS, _DIALECTS)

__all__ = [
    "AI_SDK",
    "NOVO",
    "NOVO_WORKER",
    "NUMBERED",
    "PLAIN",
    "VERA",
    "WORKFLOW",
    "Details",
    "Dialect",
    "Ending",
    "FinishEnding",
    "Recovery",
    "StockEnding",
    "Translator",
    "never",
]
