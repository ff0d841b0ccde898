"""What the dialects of the model APIs share."""
