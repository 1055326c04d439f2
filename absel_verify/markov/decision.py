"""A verdict, the method that reached it, and its evidence."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from absel_verify.core.errors import TooLarge
from absel_verify.markov.witness import Witness
from absel_verify.model.factored_mdp import Abstraction


class Verdict(StrEnum):
    """Proved, refuted or unknown. It equals its word, and refuses to be used as a bool."""

    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"

    def __bool__(self) -> bool:
        raise TypeError('a verdict has three values: compare it, as in verdict == "proved"')


class Method(StrEnum):
    """How a verdict was reached. docs/verdicts.md describes each."""

    GRAPH = "graph"
    LOCAL = "local"
    INVARIANT = "invariant"
    SEARCH = "search"
    COMPLETE = "complete"
    NONE = "none"


class Evidence(Protocol):
    """A `Witness`, or the record of a proof."""

    @property
    def reason(self) -> str:
        """Why the verdict holds, as the `reason` of a result has it."""

    @property
    def bisimulation(self) -> bool | None:
        """Whether the abstraction is a bisimulation; None if this evidence does not tell."""


@dataclass(eq=False)
class Decision:
    """How far one abstraction has got. `obstacle` is what stopped enumerating its states."""

    abstraction: Abstraction
    method: Method = Method.NONE
    evidence: Evidence | None = None
    obstacle: TooLarge | None = None

    @property
    def verdict(self) -> Verdict:
        if self.evidence is None:
            return Verdict.UNKNOWN
        return Verdict.REFUTED if isinstance(self.evidence, Witness) else Verdict.PROVED

    @property
    def reason(self) -> str:
        if self.evidence is not None:
            return self.evidence.reason
        return (
            "no proof on the graph or on groups of components, and no witness among the "
            f"histories tried; enumerating the states stopped because {self.obstacle}"
        )
