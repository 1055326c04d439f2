"""How a switching learner updates and explores."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real

from absel_verify.core.errors import InputError, near_name

UPDATES = ("bandit", "monte-carlo", "n-step", "q-learning")
_CHOICES = {
    "update": UPDATES,
    "off_policy": ("unbiased", "printed"),
    "counts": ("updates", "selections"),
}
_SHARES = ("epsilon", "switch_epsilon", "decay", "switch_decay")
_OPTIONAL_SHARES = ("step_size", "switch_step_size", "discount")


@dataclass(frozen=True)
class Scheme:
    """`update` says how switch values learn: "bandit" (the paper's Table 2), "monte-carlo"
    (Table 5), "n-step" (Table 8) or "q-learning" (Tables 6 and 9).

    An entry's step is `step_size * (1 - decay) ** n`, where `counts` says what n counts; a
    `step_size` of None takes sample averages. The first `warm_up` episodes act at random.
    `switch_epsilon` is by default 0 where the paper picks greedily, and otherwise 0.1.
    `discount` is by default the model's, or 0.99 if the model neither discounts nor ends.

    The last three are readings of the paper that were found after the fact. In the n-step scheme,
    an exploratory step updates every switch with `shares_exploration`, and none with
    `skips_exploration`. With `bootstraps_late`, a step of the Q-learning scheme onto a switch point
    takes the switch values as their just-in-time update will leave them.
    """

    update: str
    _: KW_ONLY
    off_policy: str = "unbiased"
    epsilon: float = 0.1
    switch_epsilon: float | None = None
    warm_up: int = 0
    step_size: float | None = 1.0
    decay: float = 0.01
    switch_step_size: float | None = 1.0
    switch_decay: float = 0.01
    counts: str = "updates"
    discount: float | None = None
    shares_exploration: bool = False
    skips_exploration: bool = False
    bootstraps_late: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in choices:
                raise InputError(f"{name} cannot be {given!r}", near_name(given, choices))
        if self.switch_epsilon is None:
            explores = self.update in ("monte-carlo", "n-step")
            object.__setattr__(self, "switch_epsilon", 0.1 if explores else 0.0)
        for name in (*_SHARES, *_OPTIONAL_SHARES):
            given = getattr(self, name)
            if given is None and name in _OPTIONAL_SHARES:
                continue
            if not isinstance(given, Real) or not 0 <= float(given) <= 1:
                raise InputError(f"{name} cannot be {given!r}", "Give a number from 0 to 1.")
        if self.skips_exploration and (self.update != "n-step" or self.shares_exploration):
            cause = "skips_exploration needs the n-step scheme, without shares_exploration"
            raise InputError(cause, "Leave it out.")
        if self.bootstraps_late and (self.update != "q-learning" or self.switch_step_size is None):
            cause = "bootstraps_late needs the q-learning scheme, with a switch_step_size"
            raise InputError(cause, "Leave it out.")
        require_whole("warm_up", self.warm_up, least=0)


def require_whole(name: str, given: object, least: int) -> None:
    if not isinstance(given, Integral) or int(given) < least:
        raise InputError(f"{name} cannot be {given!r}", f"Give a whole number from {least} up.")
