"""The defaults, apart so that the command line can show them without loading the rest."""

DEFAULT_MEGABYTES = 4096
DEFAULT_EPSILON = 0.2
DEFAULT_EXAMPLES = 200

# The columns of a log that are not features.
REQUIRED = ("action", "reward")
ROLES = (*REQUIRED, "episode", "step", "terminated", "truncated")

DEFAULT_ALPHA = 0.05
# The share of variance that history has to explain for the regression test to reject.
DEFAULT_FLOOR = 0.01
DEFAULT_BINS = 8
DEFAULT_DEPTH = 3
DEFAULT_STEPS = 100_000
MAX_BINS = 1000
MAX_DEPTH = 50

# An abstract state and action seen fewer times than this is not tested.
FEWEST_VISITS = 8

# The seconds that one call of a learner may take.
DEFAULT_TIMEOUT = 10.0
