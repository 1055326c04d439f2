"""Learning the arcs and tables of a model from a log."""
