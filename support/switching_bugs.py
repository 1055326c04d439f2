"""Bugs to plant in the source of the switching learners' update rules."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np

from absel_verify.learners.switching import kernel


class Bug(NamedTuple):
    """`sound` text of the kernel becomes `broken`. `aimed_at` is the check meant to see it."""

    sound: str
    broken: str
    aimed_at: str


_WHO_LEARNS = "    # Theorem 3:"
BUGS = {
    "updates every candidate at every step": Bug(
        _WHO_LEARNS, f"    explored = True\n{_WHO_LEARNS}", "unselected-values"
    ),
    "takes exploratory to mean not greedy": Bug(
        _WHO_LEARNS,
        f"    explored = not _is_greedy(sight, slots, values, mind, row)\n{_WHO_LEARNS}",
        "unselected-values",
    ),
    "forgets the subset rule": Bug("if explored else count", "if explored else 0", "subset-rule"),
    "counts exploratory rewards toward the switch": Bug(
        'mind["accepted"] = fair and _is_greedy',
        'mind["accepted"] = fair or _is_greedy',
        "bandit-switch-values",
    ),
    "updates an unselected switch without the coin": Bug(
        'fair and (explored or mind["printed"])', "fair", "bandit-switch-values"
    ),
    "accepts any tied arm as greedy": Bug(
        '    if mind["printed"]:\n        return', "    if True:\n        return", "even-acceptance"
    ),
    "ignores how many actions are on offer": Bug(
        "if explored and sight.gated and", "if False and", "even-acceptance"
    ),
    "picks the candidate after the just-in-time update": Bug(
        'just_in_time and mind["printed"]', "just_in_time", "blind-choice"
    ),
    "updates only the picked switch just in time": Bug(
        "if _offered(sight, slots, sight.actions + k):\n                target",
        "if k == chosen:\n                target",
        "just-in-time-values",
    ),
    "bootstraps other candidates from nothing": Bug(
        "reward + discount * its", "reward", "optimal-values"
    ),
    "bootstraps from its own values at a border": Bug(
        "chosen), False) if goes_on else", "chosen), False) if not ended else", "border-values"
    ),
    "never switches at a border": Bug(
        ' or slots[sight.context_slot] != mind["context"]', "", "border-values"
    ),
    "does not discount the n-step return": Bug('mind["weight"] *= discount', "", "border-values"),
    "gives the switch only the last reward": Bug(
        'mind["gathered"] +=', 'mind["gathered"] =', "monte-carlo-values"
    ),
    "never explores switches": Bug(
        'coin < mind["switch_epsilon"] * 2**32', "False", "monte-carlo-values"
    ),
    "takes a time limit for the end": Bug(
        "reward, ended, cut)\n        run",
        "reward, ended or cut, cut)\n        run",
        "cut-episodes",
    ),
    "never decays its step size": Bug("+= decay * left", "+= 0", "step-sizes"),
    "picks candidates at random": Bug(
        'coin < mind["switch_epsilon"] * 2**32', "True", "picks-the-best"
    ),
}


@contextmanager
def uncompiled(bug: Bug | None = None) -> Iterator[None]:
    """Run the kernel's source as plain Python, with `bug` planted in it."""
    source = inspect.getsource(kernel).replace("@compiled\n", "")
    if bug:
        if source.count(bug.sound) != 1:
            raise ValueError(f"the kernel does not have {bug.sound!r} exactly once")
        source = source.replace(bug.sound, bug.broken)
    names = {"__name__": kernel.__name__}
    exec(source, names)
    names |= {name: names[name].py_func for name in ("row_of", "drawn")}
    entries = {name: names[name] for name in ("play", "choose", "learn")}
    with mock.patch.multiple(kernel, **entries), np.errstate(over="ignore"):
        yield
