"""Until paper/theory asks a `Study`."""

from absel_verify.analysis.values.value import Value as Valuation  # noqa: F401
