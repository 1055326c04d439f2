"""What the graph of a model shows by itself."""
