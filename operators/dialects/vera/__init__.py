"""The Vera dialect."""

from ssepipe.operators.dialects.vera.chunks import Suggestions, Tool, Withheld
from ssepipe.operators.dialects.vera.dialect import VERA
from ssepipe.operators.dialects.vera.json_body import json_body_as_events
from ssepipe.operators.dialects.vera.withholding import withhold

__all__ = ["VERA", "Suggestions", "Tool", "Withheld", "json_body_as_events", "withhold"]
