"""The live view for terminals.

Streamed values reach rich only as `Text` or as parsed tokens, never as strings, which it would read as markup.
"""

from ssepipe.sinks.live.terminal.sink import Terminal

__all__ = ["Terminal"]
