"""Defaults of `regress`, apart so that the command line can show them without loading the rest."""

DEFAULT_TIMEOUT = 10.0
