"""Rx operators from bytes to a `Result`. Nothing here does I/O."""

from ssepipe.operators import chunks, dialects, notices
from ssepipe.operators.assembler import Assembler
from ssepipe.operators.assembly import assemble
from ssepipe.operators.characters import mend_characters
from ssepipe.operators.citations.resolve import resolve_citations
from ssepipe.operators.citations.values import CardPlaced, CitationMissed, Cited, PassageMarked
from ssepipe.operators.decoding import decode
from ssepipe.operators.dedupe import dedupe_by_cursor
from ssepipe.operators.framing import Frame, frame
from ssepipe.operators.reconnect import reconnect_on_eof
from ssepipe.operators.stage import Stage, lift
from ssepipe.operators.tool_input import PartialInput, parse_tool_input

__all__ = [
    "Assembler",
    "CardPlaced",
    "CitationMissed",
    "Cited",
    "Frame",
    "PartialInput",
    "PassageMarked",
    "Stage",
    "assemble",
    "chunks",
    "decode",
    "dedupe_by_cursor",
    "dialects",
    "frame",
    "lift",
    "mend_characters",
    "notices",
    "parse_tool_input",
    "reconnect_on_eof",
    "resolve_citations",
]
