"""The `search` method: looking for a witness on the factored model.

Both histories must end in the same abstract state, so runs are made in pairs: a leader, and a
follower that differs in one draw, one action or where it starts, and from then on copies the
leader wherever it can. Runs start from states that showed something new near the hidden
components, and now and then follow a `Guide`. Sampling only proposes histories:
whether two of them predict differently is worked out exactly.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.search.concretization import Guide
from absel_verify.markov.search.proposals import (
    Stepper,
    TrajectoryNode,
    following,
    leading,
)
from absel_verify.markov.search.witness_search import PairSearch, WitnessSearch
from absel_verify.markov.witness import Witness
from absel_verify.markov.workspace import Workspace
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import Abstraction

EARLY_ROUNDS = 6  # these take one step from the start, with the likeliest draws
_ROUNDS_BY_DRAW = (1, 2, 4, 6)  # the other early ones part the two runs by the action
_EARLY_AGAIN_EVERY = 5  # deep histories may be too costly to compare
_GUIDED_ROUNDS = (8, 60, 600)
_WORK_ON_LEADS = 3_000_000

# Each later round draws one of these.
_STEPS_A_ROUND = (1, 2, 4, 8, 16)
_SHARES_OF_FREE_DRAWS = (0, 0, 0.05, 0.3, 1)

# The chances of a later round's choices. They only bear on how soon a witness is found.
_FREE_NEAR_THE_HIDDEN = 0.6  # all draws near the hidden components take any value
_CONTRARY_IS_HIDDEN = 0.5  # the follower's other draw is of a hidden component, not one near it
_RESTART = 0.1  # both begin at the start, not at a node that showed something new
_FOLLOWER_BEGINS_ELSEWHERE = 0.3
_PART_BY_A_DRAW = 0.5  # runs that have met are parted by a draw, not by the action
_PART_BY_ANY_DRAW = 0.3  # and that draw may be far from the hidden components
_STAY_CONTRARY = 0.5  # a follower that is apart draws otherwise again
_COPY_THE_ACTION = 0.85
_REPEAT_THE_ACTION = 0.4  # hidden counters need runs of one action
_DISTINGUISHING_ACTION = 0.35  # one that the rules near the hidden components name


def attempt(
    workspace: Workspace, abstraction: Abstraction, budget: Budget, rounds: int
) -> Witness | None:
    """The search goes on where an earlier stage left it."""
    if abstraction not in workspace.searches:
        partition = workspace.partition(abstraction, budget)
        workspace.searches[abstraction] = WitnessSearch(partition, workspace.seed)
    run_search(workspace.stepper, search := workspace.searches[abstraction], rounds, budget)
    return search.witness


def run_search(stepper: Stepper, search: PairSearch, rounds: int, budget: Budget) -> None:
    """Until it is done or has had so many rounds in all, or the budget has run out."""
    with contextlib.suppress(TooLarge):
        while search.rounds < rounds and not search.done:
            if isinstance(search, WitnessSearch) and search.rounds in _GUIDED_ROUNDS:
                _follow_leads(stepper, search, budget)
            if not search.done:
                _Round(stepper, search, budget).play()


def _follow_leads(stepper: Stepper, search: PairSearch, budget: Budget) -> None:
    guide = Guide(search.partition, stepper, search.rng, budget.part(work=_WORK_ON_LEADS))
    for first, second in guide.pairs():
        search.compare(first, second, budget)
        if not search.is_worth_reaching(max(first.depth, second.depth)):
            return
        search.meet(first, budget)
        search.meet(second, budget)


class _Round:
    """One leader and one follower."""

    def __init__(self, stepper: Stepper, search: PairSearch, budget: Budget) -> None:
        budget.spend(20)
        search.rounds += 1
        self._stepper, self._search, self._budget = stepper, search, budget
        self._rng = rng = search.rng
        self._early = search.rounds <= EARLY_ROUNDS or search.rounds % _EARLY_AGAIN_EVERY == 0
        restless = 0 if self._early else rng.choice(_SHARES_OF_FREE_DRAWS)
        focus = set(search.focus) if self._later(_FREE_NEAR_THE_HIDDEN) else set()
        self._choose = leading(rng, focus, restless)
        is_hidden = self._early_or(_CONTRARY_IS_HIDDEN)
        self._contrary = {rng.choice(search.partition.hidden if is_hidden else search.focus)}

    def play(self) -> None:
        leader, follower = self._first_nodes()
        action = leader.action
        for _ in range(1 if self._early else self._rng.choice(_STEPS_A_ROUND)):
            if not self._search.is_worth_reaching(leader.depth + 1):
                return
            action = self._action(leader, action)
            follower = follower or leader
            have_met = follower.state == leader.state
            plan = self._parting if have_met else self._copying
            its_action, contrary = plan(follower, action)
            moved, drawn = self._stepper.step(leader, action, self._choose, self._budget)
            imitating = following(self._rng, drawn, self._choose, contrary)
            follower, _ = self._stepper.step(follower, its_action, imitating, self._budget)
            self._show(moved, follower)
            if self._early and moved and follower and moved.state == follower.state:
                self._search.compare(moved, follower, self._budget)  # their beliefs may differ
            if (ahead := moved or follower) is None:
                return
            leader = ahead
        if not self._early and not self._search.done:
            self._start_where(leader)

    def _first_nodes(self) -> tuple[TrajectoryNode, TrajectoryNode | None]:
        leader = self._search.pick_node()
        if leader is None or self._early_or(_RESTART):
            leader, drawn = self._stepper.start(self._choose, self._budget)
            imitating = following(self._rng, drawn, self._choose, self._contrary)
            follower, _ = self._stepper.start(imitating, self._budget)
            self._show(leader, follower)
            return leader, follower
        return leader, self._search.pick_node() if self._later(_FOLLOWER_BEGINS_ELSEWHERE) else None

    def _parting(self, follower: TrajectoryNode, action: Value) -> tuple[Value, Collection[str]]:
        """The action of a follower that is where the leader is, and what it draws otherwise."""
        by_draw = self._search.rounds in _ROUNDS_BY_DRAW or self._later(_PART_BY_A_DRAW)
        contrary = self._contrary if by_draw else set()
        if self._later(_PART_BY_ANY_DRAW):
            contrary = {self._rng.choice(self._stepper.random_names)}
        return action if by_draw else self._action(follower, None), contrary

    def _copying(self, follower: TrajectoryNode, action: Value) -> tuple[Value, Collection[str]]:
        """The same for a follower that is elsewhere."""
        contrary = self._contrary if self._rng.random() < _STAY_CONTRARY else set()
        copies = self._rng.random() < _COPY_THE_ACTION
        if copies and action in self._stepper.available_actions(follower):
            return action, contrary
        return self._action(follower, None), contrary

    def _start_where(self, leader: TrajectoryNode) -> None:
        """A run may be able to start where the leader has got to, and so know less."""
        reached = dict(zip(self._stepper.model.state_vars, leader.state, strict=True))
        imitating = following(self._rng, reached, self._choose, ())
        beginner, _ = self._stepper.start(imitating, self._budget)
        self._search.compare(beginner, leader, self._budget)

    def _action(self, node: TrajectoryNode, last: Value) -> Value:
        available, luck = self._stepper.available_actions(node), self._rng.random()
        repeats = luck < _REPEAT_THE_ACTION
        wanted = last if repeats else self._rng.choice(self._search.distinguishing_actions)
        is_steered = luck < _REPEAT_THE_ACTION + _DISTINGUISHING_ACTION
        return wanted if is_steered and wanted in available else self._rng.choice(available)

    def _show(self, *nodes: TrajectoryNode | None) -> None:
        for node in filter(None, nodes):
            self._search.meet(node, self._budget)

    def _early_or(self, chance: float) -> bool:
        return self._early or self._rng.random() < chance

    def _later(self, chance: float) -> bool:
        return not self._early and self._rng.random() < chance
