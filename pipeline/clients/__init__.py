"""One small client for each service."""
