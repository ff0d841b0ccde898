"""The base of `Pipe`. Type checkers read signatures.pyi, which keeps the item type through Rx's methods."""

from ssepipe.operators.core.stage import Batched

TypedPipe = Batched
