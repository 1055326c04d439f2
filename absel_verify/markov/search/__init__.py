"""Refuting without enumerating: coupled rollouts, then exact predictions."""
