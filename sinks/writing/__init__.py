"""How a stream is written to any sink."""
