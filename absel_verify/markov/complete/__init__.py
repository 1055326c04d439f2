"""The complete decision, on the reachable states."""
