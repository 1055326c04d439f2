"""The default budget, apart so that the command line can show it without loading the rest."""

DEFAULT_SECONDS = 50.0
DEFAULT_MEGABYTES = 4096
DEFAULT_EPSILON = 0.2
DEFAULT_EXAMPLES = 200
