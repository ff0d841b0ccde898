"""Reads captures: the recorder's own, and event streams saved by other tools."""

from ssepipe.capture.replaying import Replay, from_file, replay

__all__ = ["Replay", "from_file", "replay"]
