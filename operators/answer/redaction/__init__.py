"""What `redact` is made of: matching in growing text, in whole strings, and in chunks."""
