"""From chunks to a `Result`."""
