"""What `theorems` reports."""

from __future__ import annotations

from typing import ClassVar

from msgspec import field

from absel_verify.core.budget import StoppedBy
from absel_verify.core.results import Check, Outcome, Record, Result
from absel_verify.markov.decision import Verdict
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import ModelSummary


class CandidateChoice(Record, frozen=True, kw_only=True):
    """The best candidate for a state of the switch abstraction."""

    sees: dict[str, Value]
    candidate: str


class SelectionSolution(Record, frozen=True, kw_only=True):
    """`values` are those of each candidate when it is used throughout. `value` and `choices` are
    the task's, if it is Markov and small enough. `relevant` meets Definition 9."""

    markov: Verdict
    definition_9: Verdict
    relevant: tuple[str, ...] | None
    values: dict[str, float | None]
    value: float | None
    choices: tuple[CandidateChoice, ...]


class TheoremsResult(Result, frozen=True, kw_only=True):
    """What `theorems` found.

    Attributes:
        model: None for a run on generated models.
        checks: One for each statement, or for each theorem and candidate.
        selection: The solution of the model's selection task; None on generated models.
        coq: For each statement that is proved in Coq, the name of its proof.
        unsettled: The names of the checks whose hypotheses outgrew the budget.
    """

    kind: ClassVar[str] = "theorems"

    model: ModelSummary | None
    seed: int
    checks: tuple[Check, ...]
    selection: SelectionSolution | None = None
    coq: dict[str, str] = field(default_factory=dict)
    unsettled: tuple[str, ...] | None = None
    stopped_by: StoppedBy | None = None

    def holds(self, check: Check) -> bool | None:
        """False if it failed. None if it is vacuous, or its hypotheses were not settled."""
        if self.unsettled is None:  # a result stored by 0.1.0 says it only in words
            is_open = check.detail.startswith("Not settled")
        else:
            is_open = check.name in self.unsettled
        return None if is_open or check.status == "vacuous" else check.status != "failed"

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(Outcome.of(self.holds(check)) for check in self.checks)
