"""The built-in selectors, made as a user's are: from a label for each state and candidate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from absel_verify.learners.optimistic import UcbMs
from absel_verify.learners.problem import Array
from absel_verify.learners.state_models import of_observation
from absel_verify.learners.switching import Scheme, SwitchingLearner
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.selection import selection_of

_SCHEME = Scheme(
    "n-step", step_size=0.05, decay=0, switch_step_size=0.05, switch_decay=0, discount=0.9
)


def ucb_ms_among(n_actions: int, candidates: Sequence[Array]) -> UcbMs:
    return UcbMs([of_observation(labels.tolist()) for labels in candidates], n_actions=n_actions)


class SwitchingSelector:
    """The n-step scheme, which picks a candidate for each step. A component holds each label."""

    def __init__(
        self, n_actions: int, rng: np.random.Generator, candidates: Sequence[Array]
    ) -> None:
        components = {
            f"label_{k}": {"values": list(range(labels.max() + 1)), "start": 0}
            for k, labels in enumerate(candidates)
        }
        model = build_model(actions=list(range(n_actions)), components=components)
        selection = selection_of(model, [[name] for name in components], always=True)
        self._learner = SwitchingLearner(model, _SCHEME, selection, int(rng.integers(2**63)))
        self._labels = np.transpose(candidates)

    def act(self, state: int) -> int:
        return int(self._learner.act(self._labels[state].tolist()))

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        self._learner.observe((), action, reward, self._labels[next_state].tolist())
