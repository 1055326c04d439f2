"""Logs of steps: reading and simulating them, testing abstractions on them, fitting a model."""
