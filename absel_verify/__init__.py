"""Prove or refute that a state abstraction is Markov, and say what it costs."""
