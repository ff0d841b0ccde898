"""Reads stores. Nothing here sends a request."""
