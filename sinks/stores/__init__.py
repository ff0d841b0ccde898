"""Sinks that hold each chunk exactly once, and that streams resume from."""
