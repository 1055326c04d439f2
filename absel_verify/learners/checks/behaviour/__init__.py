"""Checks that need only what a learner does."""
