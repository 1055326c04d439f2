"""Choosing among abstractions while learning. docs/selection.md describes it."""
