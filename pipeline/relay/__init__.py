"""Passes answers on to browsers, from the log that a store keeps of them."""
