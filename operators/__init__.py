"""Rx operators from bytes to a `Result`. Nothing here does I/O."""

from ssepipe.operators import chunks, dialects
from ssepipe.operators.answer.citations.values import CardPlaced, CitationMissed, Cited, PassageMarked, TagDropped
from ssepipe.operators.assemble import assemble
from ssepipe.operators.core import notices
from ssepipe.operators.core.frame import Frame
from ssepipe.operators.core.stage import Stage, lift
from ssepipe.operators.decode import decode
from ssepipe.operators.dedupe_by_cursor import dedupe_by_cursor
from ssepipe.operators.frame import frame
from ssepipe.operators.map_async import map_async
from ssepipe.operators.mend_characters import mend_characters
from ssepipe.operators.one_answer import one_answer
from ssepipe.operators.parse_tool_input import PartialInput, parse_tool_input
from ssepipe.operators.reconnect_on_eof import reconnect_on_eof
from ssepipe.operators.redact import redact
from ssepipe.operators.resolve_citations import resolve_citations
from ssepipe.operators.sentences import Sentence, SentencesWithdrawn, sentences
from ssepipe.operators.snapshots import snapshots
from ssepipe.operators.state.assembler import Assembler
from ssepipe.operators.to_ui_stream import to_ui_stream
from ssepipe.operators.translate import translate

__all__ = [
    "Assembler",
    "CardPlaced",
    "CitationMissed",
    "Cited",
    "Frame",
    "PartialInput",
    "PassageMarked",
    "Sentence",
    "SentencesWithdrawn",
    "Stage",
    "TagDropped",
    "assemble",
    "chunks",
    "decode",
    "dedupe_by_cursor",
    "dialects",
    "frame",
    "lift",
    "map_async",
    "mend_characters",
    "notices",
    "one_answer",
    "parse_tool_input",
    "reconnect_on_eof",
    "redact",
    "resolve_citations",
    "sentences",
    "snapshots",
    "to_ui_stream",
    "translate",
]
