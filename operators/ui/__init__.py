"""Writes a message as the AI SDK's UI message stream."""
