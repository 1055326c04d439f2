"""Holding learners against theory and against published experiments."""
