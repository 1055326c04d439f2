"""Exchanging models with pgmpy, Gymnasium and RDDL."""
