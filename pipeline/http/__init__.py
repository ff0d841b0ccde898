"""HTTP responses as observables of bytes."""
