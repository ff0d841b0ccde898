"""Sinks that write plain files."""
