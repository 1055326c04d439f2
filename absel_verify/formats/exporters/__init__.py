"""Models as the objects of other tools."""
