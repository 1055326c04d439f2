"""What `fit` returns. Fields with a default are those that a stored result may lack."""

from __future__ import annotations

from typing import ClassVar

import msgspec

from absel_verify.core.errors import InputError
from absel_verify.core.results import Document, Outcome, Record, Result
from absel_verify.logs.audit_result import AuditedAbstraction, AuditVerdict
from absel_verify.logs.data.summary import LogSummary
from absel_verify.model.factored_mdp import Model, ModelSummary


class FittedRule(Record, frozen=True, kw_only=True):
    """`undecided` lists what the log can show neither to be a parent nor not to be one.

    `too_large` are those of them that do matter, but would make the rule's table too long.
    """

    name: str
    parents: tuple[str, ...]
    undecided: tuple[str, ...]
    rows: int
    combinations_seen: int
    combinations: int
    too_large: tuple[str, ...] = ()


class ModelTest(Record, frozen=True, kw_only=True):
    """The written model against the log. `coverage` is the share of steps that could tell."""

    rejected: bool
    p_value: float
    coverage: float


class FitResult(Result, frozen=True, kw_only=True):
    """`fitted` is the model. An absent arc is undecided, or alone weaker than `resolution`.

    `audit` says whether the model's state is Markov in the log, and `model_test` whether its rules
    fit the log. `warnings` are what the model file says of them.
    """

    kind: ClassVar[str] = "fit"

    log: LogSummary
    model: ModelSummary
    out: str | None
    method: str
    resolution: float
    rules: tuple[FittedRule, ...]
    notes: tuple[str, ...]
    audit: AuditedAbstraction | None = None
    model_test: ModelTest | None = None
    warnings: tuple[str, ...] = ()
    _fitted: object = None  # stays out of the JSON

    @property
    def fitted(self) -> Model:
        if not isinstance(self._fitted, Model):
            raise InputError("a saved result does not hold the model", "Load its model file.")
        return self._fitted

    @property
    def outcome(self) -> Outcome:
        """It fails if the log contradicts the model, and passes if its audit could have."""
        if self.audit is None or self.model_test is None:
            return Outcome.UNDECIDED
        is_rejected = self.audit.markov is AuditVerdict.REJECTED or self.model_test.rejected
        if is_rejected or any(rule.too_large for rule in self.rules):
            return Outcome.FAILED
        return Outcome.UNDECIDED if self.warnings or not self.audit.conclusive else Outcome.PASSED

    def to_dict(self) -> Document:
        document = Result.to_dict(msgspec.structs.replace(self, _fitted=None))
        del document["_fitted"]
        return document
