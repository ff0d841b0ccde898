"""Citation markup: tags out of the text, and citations, passages and cards in their place."""
