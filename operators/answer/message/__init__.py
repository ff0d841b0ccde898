"""The UI message reducer."""
