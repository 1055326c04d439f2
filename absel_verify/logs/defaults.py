"""The columns of a log that are not features, and the defaults of the commands on logs."""

REQUIRED = ("action", "reward")
ROLES = (*REQUIRED, "episode", "step", "terminated", "truncated")

DEFAULT_ALPHA = 0.05
DEFAULT_BINS = 8
DEFAULT_DEPTH = 3
DEFAULT_STEPS = 100_000
MAX_BINS = 1000
MAX_DEPTH = 50

# An abstract state and action seen fewer times than this is not tested.
FEWEST_VISITS = 8
