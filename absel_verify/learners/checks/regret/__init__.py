"""Checks against regret bounds and their invariants."""
