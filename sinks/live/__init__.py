"""Sinks that show an answer while it streams."""
