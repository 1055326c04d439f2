"""Deciding whether an abstraction is Markov: the procedure, and one module a method."""
