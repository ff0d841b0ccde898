"""Many streams at once: one row in, one `Result` out."""
