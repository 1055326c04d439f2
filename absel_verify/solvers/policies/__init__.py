"""Policies that see only an abstraction."""
