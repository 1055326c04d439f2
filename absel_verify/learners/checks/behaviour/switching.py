"""The switching learners on tiny models whose values can be worked out by hand.

Most checks are exact. A sampled value may miss by 5.5 of its standard deviations or more, so by
the normal approximation a sound learner fails any of them less than once in a million runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from absel_verify.core.progress import announce
from absel_verify.core.results import Check
from absel_verify.learners.checks.harness.groups import CheckGroup, Findings, Settings
from absel_verify.learners.switching import Scheme, SwitchingLearner
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.selection import selection_of

_FALSE_ALARM = 1e-6
_EXACT = 1e-9
_COIN = {"values": [0, 1], "start": "bernoulli(1/2)"}
_averaging = partial(Scheme, step_size=None, switch_step_size=None)
_taking_the_last = partial(Scheme, decay=0, switch_decay=0)


class Learned(NamedTuple):
    what: str
    found: float
    true: float
    tolerance: float = _EXACT

    @property
    def miss(self) -> float:
        """The error as a share of the tolerance."""
        return abs(self.found - self.true) / self.tolerance


Probe = Callable[[int], Iterator[Learned]]


def _one_bit(reward: str, actions: int = 2, **more: object) -> Model:
    return build_model(
        actions=list(range(actions)),
        components={"x": _COIN},
        reward=reward,
        terminal=True,
        abstractions={"blind": [], "sighted": ["x"]},
        **more,
    )


def _table_1() -> Model:
    return build_model(
        actions=[0, 1],
        components={"x1": _COIN, "x2": _COIN},
        reward="action * (6 * x1 + 2 * x2 - 4)",
        terminal=True,
        abstractions={"first": ["x1"], "second": ["x2"]},
    )


def _trained(
    model: Model, scheme: Scheme, seed: int, episodes: int, only: str = "", **set_up: object
) -> SwitchingLearner:
    """A learner after some episodes, in which it could pick `only` that candidate, if named."""
    if only:
        set_up = {"context": "0", "offers": {0: [only]}}
    learner = SwitchingLearner(model, scheme, selection_of(model, **set_up), seed)  # type: ignore[arg-type]
    learner.train(episodes, max_steps=50)
    return learner


def _second_of_table_1(learner: SwitchingLearner, tolerance: float) -> Iterator[Learned]:
    for x2, true in ((0, -1), (1, 1)):
        found = learner.action_values("second", (0, x2))[1]
        yield Learned(f"the risky arm given x2 = {x2}", found, true, tolerance)


def _unselected_values(seed: int) -> Iterator[Learned]:
    """A candidate that is never picked learns unbiased values from exploration alone."""
    scheme = _averaging("bandit", epsilon=0.5)
    yield from _second_of_table_1(_trained(_table_1(), scheme, seed, 8000, only="first"), 0.6)


def _subset_rule(seed: int) -> Iterator[Learned]:
    """Without exploration, only a candidate that sees more than the picked one learns."""
    model, scheme = _one_bit("1 + x", actions=1), _averaging("bandit", epsilon=0)
    larger = _trained(model, scheme, seed, 60, only="blind").action_values("sighted", (1,))
    yield Learned("the larger candidate's value", larger[0], 2)
    smaller = _trained(model, scheme, seed, 60, only="sighted").action_values("blind", (1,))
    yield Learned("the smaller candidate's value", smaller[0], 0)


def _bandit_switch_values(seed: int) -> Iterator[Learned]:
    """Each switch is worth what its greedy policy earns, picked or not."""
    model = _one_bit("[[0, -4], [1, 2]][x][action]")
    scheme = _averaging("bandit", epsilon=0.5)
    values = _trained(model, scheme, seed, 6000, only="blind").switch_values((0,))
    yield Learned("the picked switch", values["blind"], 0.5, 0.1)
    yield Learned("the other switch", values["sighted"], 1, 0.2)


def _even_acceptance(seed: int) -> Iterator[Learned]:
    """Neither tied arms nor few offers make a state count more in a switch's value."""
    scheme = _averaging("bandit", epsilon=1)
    for what, offers in (("tied arms", "1"), ("few offers", "x == 1 or action == 0")):
        model = _one_bit("x * (action == 0)", available=offers)
        values = _trained(model, scheme, seed, 3000, candidates="sighted").switch_values((0,))
        yield Learned(f"the switch with {what}", values["sighted"], 0.5, 0.08)


def _blind_choice(seed: int) -> Iterator[Learned]:
    """A just-in-time update does not let the choice of candidate see the whole state."""
    scheme = Scheme("q-learning", epsilon=0.2, warm_up=100, step_size=None, switch_decay=0)
    yield from _second_of_table_1(_trained(_table_1(), scheme, seed, 8000), 0.9)


def _just_in_time_values(seed: int) -> Iterator[Learned]:
    """Every switch, picked or not, tracks the best value of its candidate."""
    scheme = _averaging("q-learning", epsilon=1)
    values = _trained(_one_bit("1 + 2 * x * action"), scheme, seed, 4000).switch_values((0,))
    yield Learned("the blind switch", values["blind"], 2, 0.3)
    yield Learned("the sighted switch", values["sighted"], 2, 0.3)


def _corridor(**more: object) -> Model:
    """Four steps that cost 1, 2, 3 and 4; halving each step makes that -3.25 from the start."""
    spec = {
        "components": {
            "cell": {"values": "range(5)", "start": 0, "next": "min(cell + 1, 4)"},
            "lamp": {"values": [0, 1], "start": 0},
            "flag": {"values": [0, 1], "start": 0},
        },
        "reward": "-(cell + 1)",
        "terminal": "cell == 4",
        "discount": "1/2",
        "abstractions": {"near": ["cell", "lamp"], "far": ["cell", "flag"]},
    }
    return build_model(**(spec | more))


def _optimal_values(seed: int) -> Iterator[Learned]:
    """Q-learning finds the optimal values while it acts at random."""
    model = _corridor(actions=[0, 1], reward="-(cell + 1) - 8 * action")
    learner = _trained(model, _taking_the_last("monte-carlo", epsilon=1), seed, 200)
    for candidate in ("near", "far"):
        for action, found in learner.action_values(candidate, (0, 0, 0)).items():
            yield Learned(f"action {action} of {candidate}", found, -3.25 - 8 * action)


def _border_values(seed: int) -> Iterator[Learned]:
    """Values pass across a switch point through the best switch on offer there."""
    borders = {"switch": ["cell"], "context": "cell // 2", "offers": {0: ["near"], 1: ["far"]}}
    for update in ("n-step", "q-learning"):
        for always in (False, True):
            scheme, how = _taking_the_last(update, epsilon=0), f"{update}, always={always}"
            learner = _trained(_corridor(), scheme, seed, 12, "", always=always, **borders)
            start, inside = learner.switch_values((0, 0, 0)), learner.switch_values((1, 0, 0))
            yield Learned(f"the first switch ({how})", start["near"], -3.25)
            yield Learned(f"the second cell's switch ({how})", inside["near"], -4.5 * always)
            across = learner.switch_values((2, 0, 0))["far"]
            yield Learned(f"the switch past the border ({how})", across, -5)
            last = learner.action_values("near", (1, 0, 0))["act"]
            yield Learned(f"the step over the border ({how})", last, -4.5)


def _monte_carlo_values(seed: int) -> Iterator[Learned]:
    """The picked switch, and no other, gets the whole return; each switch is explored."""
    once = _trained(_corridor(), Scheme("monte-carlo"), seed, 1).switch_values((0, 0, 0))
    yield Learned("the picked switch", min(once.values()), -3.25)
    yield Learned("the other switch", max(once.values()), 0)
    scheme = Scheme("monte-carlo", switch_epsilon=0.5)
    values = _trained(_one_bit("1"), scheme, seed, 100).switch_values((0,))
    yield Learned("the less tried switch", min(values.values()), 1)


def _cut_episodes(seed: int) -> Iterator[Learned]:
    """A time limit is no end: the value goes on past it."""
    model = _corridor(reward=1, terminal=False, abstractions={"blind": []})
    learner = SwitchingLearner(model, _taking_the_last("q-learning"), seed=seed)
    learner.train(60, max_steps=1)
    yield Learned("a reward of 1 for ever", learner.action_values("blind", {})["act"], 2)


def _step_sizes(seed: int) -> Iterator[Learned]:
    """Steps of 1/2, 1/4 and 1/8, or of 1/2 each time where only selections count."""
    model = _one_bit("1", actions=1)
    for counts, left in (("updates", 21 / 64), ("selections", 1 / 8)):
        scheme = Scheme("bandit", epsilon=1, step_size=0.5, decay=0.5, counts=counts)
        found = _trained(model, scheme, seed, 3, only="sighted").action_values("blind", (0,))
        yield Learned(f"three off-policy steps that count {counts}", found[0], 1 - left)


def _picks_the_best(seed: int) -> Iterator[Learned]:
    """Each scheme ends up acting on the candidate that sees what pays."""
    model = _one_bit("action == x")
    for update in ("bandit", "monte-carlo", "q-learning"):
        exploring = 0.2 if update == "monte-carlo" else 0
        scheme = _averaging(update, epsilon=0.2, switch_epsilon=exploring, warm_up=100)
        late = _trained(model, scheme, seed, 3000).train(1000).returns.mean()
        yield Learned(f"the late reward of {update}", late, 0.9 - 0.2 * exploring, 0.07)


PROBES: dict[str, Probe] = {
    "switching-unselected-values": _unselected_values,
    "switching-subset-rule": _subset_rule,
    "switching-bandit-switch-values": _bandit_switch_values,
    "switching-even-acceptance": _even_acceptance,
    "switching-blind-choice": _blind_choice,
    "switching-just-in-time-values": _just_in_time_values,
    "switching-optimal-values": _optimal_values,
    "switching-border-values": _border_values,
    "switching-monte-carlo-values": _monte_carlo_values,
    "switching-cut-episodes": _cut_episodes,
    "switching-step-sizes": _step_sizes,
    "switching-picks-the-best": _picks_the_best,
}


def switching_groups() -> list[CheckGroup]:
    def find(name: str, settings: Settings) -> Findings:
        announce(name)
        return Findings([switching_check(name, settings.seed)], false_alarm=_FALSE_ALARM)

    return [CheckGroup((name,), partial(find, name)) for name in PROBES]


def switching_check(name: str, seed: int = 0) -> Check:
    """The check of that name in `PROBES`."""
    learned = list(PROBES[name](seed))
    if wrong := [one for one in learned if not one.miss <= 1]:
        return Check(name, "failed", len(learned), "; ".join(map(_in_words, wrong[:3])))
    sampled = any(one.tolerance > _EXACT for one in learned)
    how = "sampled, with false alarms below 1e-6" if sampled else "exact"
    worst = max(learned, key=lambda one: one.miss)
    return Check(name, "passed", len(learned), f"{_in_words(worst)} ({how})")


def _in_words(one: Learned) -> str:
    within = f" ± {one.tolerance:g}" if one.tolerance > _EXACT else ""
    return f"{one.what} is {one.found:.4g}, and should be {one.true + 0:.4g}{within}"
