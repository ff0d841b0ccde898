"""The parts that a dialect is made of."""
