"""The Vera dialect."""

from ssepipe.operators.dialects.vera.dialect import VERA

__all__ = ["VERA"]
