"""`Stream`, and how one is run, shared and resumed."""
