"""Writing the evidence behind verdicts and values as certificates."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from flint import fmpq

from absel_verify.analysis.certifying.evidence import stored_evidence
from absel_verify.analysis.certifying.inductive_bounds import StateValues, proposals
from absel_verify.analysis.values.found_policy import FoundPolicy
from absel_verify.certificates import format, values
from absel_verify.certificates.abstractions import abstraction_record, names_in, relabelled
from absel_verify.certificates.format import Json, Refused, value_json
from absel_verify.certificates.process import model_process
from absel_verify.certificates.reduction import reduced, slice_of
from absel_verify.certificates.result import Claim
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.files import PathLike, write_text
from absel_verify.core.progress import announce
from absel_verify.markov.decision import Decision
from absel_verify.markov.procedure import Decider
from absel_verify.model.expressions.numbers import (
    ZERO,
    Distribution,
    Value,
    probability,
    simplest_near,
)
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, Model, State
from absel_verify.model.memory import remembering
from absel_verify.version import __version__

MAX_VALUE_TRANSITIONS = 2_000_000
_WORK_A_STATE, _WORK_A_TRANSITION = 30, 4
_LONGEST_NAME = 60


def write_certificates(
    model: Model,
    decider: Decider,
    decisions: Sequence[Decision],
    folder: PathLike,
    policies: Sequence[FoundPolicy | None] | None = None,
    budget: Budget | None = None,
) -> list[str | None]:
    """One file for each decision, and its path; None where the verdict is unknown.

    With `policies`, one for each decision, the files also bound the optimum and what those earn,
    as far as that can be done within `budget`.
    """
    certifier = Certifier(model, decider)
    paths: list[str | None] = []
    taken: Counter[str] = Counter()
    whole = budget or Budget()
    for k, decision in enumerate(decisions):
        if decision.evidence is None:
            paths.append(None)
            continue
        announce(f"writing the certificate of {decision.abstraction.name}")
        stem = f"{_file_name(model.name)}.{_file_name(decision.abstraction.name)}"
        taken[stem.lower()] += 1  # some file systems ignore case
        number = f".{taken[stem.lower()]}" * (taken[stem.lower()] > 1)
        path = Path(folder) / f"{stem}{number}.json"
        bounds = None
        if policies is not None and certifier.optimum(whole.part(share=0.5)):
            bounds = certifier.bounds(decision.abstraction, policies[k], whole.part(share=0.7))
        parts = certifier.certificate(decision, bounds).items()
        lines = ",\n".join(f' "{key}": {json.dumps(data)}' for key, data in parts)
        write_text(path, f"{{\n{lines}\n}}\n")
        paths.append(str(path))
    return paths


def _file_name(name: str) -> str:
    """A name that had to be changed gets a digest, so that different names stay different."""
    plain = re.sub(r"[ ,]", "-", name)
    if re.fullmatch(rf"[A-Za-z0-9_][A-Za-z0-9_-]{{0,{_LONGEST_NAME}}}", plain):
        return plain
    words = "-".join(re.findall(r"[A-Za-z0-9_]+", name))[:_LONGEST_NAME]
    return f"{words}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}".lstrip("-")


class Certifier:
    """Makes the certificates of one model, as JSON data."""

    def __init__(self, model: Model, decider: Decider) -> None:
        self._model, self._decider = model.without_memory, decider
        self._optimum: list[format.BoundRecord | None] = []
        self._policies: dict[object, format.PolicyRecord | None] = {}
        self._backups: dict[tuple[str, ...], values.Backups] = {}

    @functools.cached_property
    def _reduced(self) -> Model:
        return reduced(self._model)

    def _as_checked(self, abstraction: Abstraction) -> Model:
        """The model that the checker derives: with this abstraction's memory, and no other's."""
        has_memory = abstraction.memory
        return reduced(remembering(self._model, [abstraction])) if has_memory else self._reduced

    def certificate(
        self, decision: Decision, bounds: format.ValuesRecord | None = None
    ) -> dict[str, Json]:
        model, own = self._model, decision.abstraction
        stored = relabelled(model, own)
        record = format.Certificate(
            model=format.ModelRecord(model.name, model.summary.hash, names_in(model)),
            abstraction=abstraction_record(model, stored),
            markov=Claim(decision.verdict.value),
            evidence=stored_evidence(
                self._decider, decision, stored, lambda: self._as_checked(own)
            ),
            values=bounds,
        )
        header = {"format": format.CERTIFICATE_FORMAT, "kind": "certificate"}
        return {**header, "version": __version__, **format.encoded(record)}

    def optimum(self, budget: Budget) -> format.BoundRecord | None:
        """A bound on the optimum from above. It is looked for once."""
        if not self._optimum:
            self._optimum.append(None)
            if self._model.criterion != CriterionKind.AVERAGE:
                with contextlib.suppress(TooLarge):
                    backups = self._backups_for(self._reduced, values.NOTHING)
                    choices = values.every_action(backups.process)
                    self._optimum[0] = _bound(self._model, backups, choices, values.ABOVE, budget)
        return self._optimum[0]

    def bounds(
        self, abstraction: Abstraction, policy: FoundPolicy | None, budget: Budget
    ) -> format.ValuesRecord | None:
        if (optimum := self.optimum(budget)) is None:
            return None
        earnings = None
        # Where the policy's bound cannot be had, the optimum's stands alone.
        with contextlib.suppress(TooLarge, Refused):
            earnings = self._earnings(abstraction, policy, budget) if policy else None
        return format.ValuesRecord(optimum, earnings)

    def _earnings(
        self, abstraction: Abstraction, policy: FoundPolicy, budget: Budget
    ) -> format.PolicyRecord | None:
        abstraction = relabelled(self._model, abstraction)
        label_of = {rule.expr: label for label, rule in abstraction.entries.items()}
        read = [label_of.get(rule.expr) for rule in policy.seen.entries.values()]
        if None in read:
            return None
        seen = values.consulted(abstraction, [k for k in abstraction.entries if k in read])
        if (key := (policy, *seen.entries, *read)) in self._policies:
            return self._policies[key]
        model = self._as_checked(abstraction)
        backups = self._backups_for(model, seen)
        view = model_process(model, seen, backups.process.names).view
        numbers = {shown: k for k, shown in enumerate(policy.views())}
        tables: list[dict[State, Distribution]] = [{} for _ in range(model.horizon or 1)]
        table_at = functools.lru_cache(1)(policy.table_at)

        def choices(time: int, state: State) -> list[Distribution]:
            if (shown := view(state)) not in tables[time]:
                cells = dict(zip(seen.entries, shown, strict=True))
                row = tuple(cells[label] for label in read if label is not None)
                format.require(row in numbers, "the policy has no row for it")
                tables[time][shown] = _exact_row(model, table_at(time)[numbers[row]].tolist())
            return [tables[time][shown]]

        earns = _bound(model, backups, choices, values.BELOW, budget)
        stored = [
            [(value_json(y), [(value_json(a), p) for a, p in d.items()]) for y, d in table.items()]
            for table in tables
        ]
        record = format.PolicyRecord(list(seen.entries), stored, earns) if earns else None
        return self._policies.setdefault(key, record)

    def _backups_for(self, model: Model, seen: Abstraction) -> values.Backups:
        """Those over the fewest components are kept, since most policies need no more."""
        names = tuple(slice_of(model, seen.reads))
        if names in self._backups:
            return self._backups[names]
        backups = values.Backups(model, model_process(model, values.NOTHING, names))
        return backups if self._backups else self._backups.setdefault(names, backups)


def _exact_row(model: Model, chances: Sequence[float]) -> Distribution:
    weights = {model.actions[k]: probability(simplest_near(p)) for k, p in enumerate(chances) if p}
    format.require(weights, "the policy has no action for it")
    return {action: weight / sum(weights.values(), ZERO) for action, weight in weights.items()}


def _bound(
    model: Model, backups: values.Backups, choices: values.Choices, side: int, budget: Budget
) -> format.BoundRecord | None:
    """The first proposal that the checker accepts."""

    def watched(time: int, state: State) -> Sequence[Distribution]:
        found, moves = choices(time, state), backups.process.moves(state)
        transitions = sum(len(moves.get(action, ())) for choice in found for action in choice)
        budget.spend(_WORK_A_STATE + _WORK_A_TRANSITION * transitions)
        return found

    @functools.cache
    def mixed(state: State, *choice: tuple[Value, fmpq]) -> tuple[fmpq, StateValues]:
        if len(choice) == 1:
            return backups.step(state, choice[0][0])
        mean = ZERO
        entered: StateValues = {}
        for action, share in choice:
            reward, chances = backups.step(state, action)
            mean += share * reward
            entered |= {s: entered.get(s, ZERO) + share * p for s, p in chances.items()}
        return mean, entered

    def options(time: int, state: State) -> list[tuple[fmpq, StateValues]]:
        return [mixed(state, *choice.items()) for choice in watched(time, state)]

    layers = backups.reached(model.horizon, watched, MAX_VALUE_TRANSITIONS)
    numbers = {state: k for k, state in enumerate(dict.fromkeys(s for one in layers for s in one))}
    [start] = backups.process.starts
    with contextlib.suppress(OverflowError):
        for vectors, margin in proposals(model, layers, options, side, budget):
            record = format.BoundRecord(
                bound=sum((chance * vectors[0][state] for state, chance in start.items()), ZERO),
                margin=margin,
                components=backups.process.names,
                states=list(map(value_json, numbers)),
                vectors=[[(numbers[s], v) for s, v in vector.items()] for vector in vectors],
            )
            with contextlib.suppress(Refused):
                values.check_bound(model, backups, record, side, watched)
                return record
    return None
