"""Learners that choose among abstractions."""
