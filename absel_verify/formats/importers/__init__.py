"""Models from pgmpy, Gymnasium and RDDL."""
