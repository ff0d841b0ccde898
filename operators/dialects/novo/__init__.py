"""The Novo dialect."""

from ssepipe.operators.dialects.novo.dialect import NOVO, NOVO_WORKER

__all__ = ["NOVO", "NOVO_WORKER"]
