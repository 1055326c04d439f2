"""Writing the evidence behind verdicts, values and advice as certificates."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec.structs import replace

from absel_verify.analysis.certifying.bounds import bound_of
from absel_verify.analysis.certifying.evidence import stored_evidence
from absel_verify.analysis.values.finding import Finding
from absel_verify.analysis.values.found_policy import FoundPolicy
from absel_verify.analysis.values.gate import MaxLoss
from absel_verify.certificates import format, memory, values
from absel_verify.certificates.abstractions import abstraction_record, names_in, relabelled
from absel_verify.certificates.coq.bounds import MAX_NUMBERS_IN_COQ
from absel_verify.certificates.format import Json, Refused, value_json
from absel_verify.certificates.process import model_process
from absel_verify.certificates.reduction import reduced, slice_of
from absel_verify.certificates.result import Advice, Claim
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.files import PathLike, write_text
from absel_verify.core.progress import announce
from absel_verify.markov.decision import Decision
from absel_verify.markov.procedure import Decider
from absel_verify.model.expressions.numbers import (
    ONE,
    ZERO,
    Distribution,
    probability,
    simplest_near,
)
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, Model, State, keeping
from absel_verify.model.memory import remembering
from absel_verify.solvers.ranges import Range
from absel_verify.version import __version__

_LONGEST_NAME = 60
_WORK_A_NUMBER = 60
# Each try at a ceiling may miss this share of the loss that was found. A closer one is larger.
_SHARES_MISSED = (0.3, 0.1, 0.025)
_STEPS_OF_AN_EPISODE = 100  # a guess, where there is neither a discount nor a horizon


class Advised(NamedTuple):
    """The advice of `cost`, its limit on the loss, and the range that it found with memory."""

    advice: Advice
    limit: str
    with_memory: Range


def advised(finding: Finding, limit: MaxLoss) -> Advised | None:
    for advice in get_args(Advice):
        if finding.advice(limit) == advice:
            text = f"{limit.amount!r}".removesuffix(".0") + "%" * limit.percent
            return Advised(advice, text, finding.with_memory()[0])
    return None


def write_certificates(
    model: Model,
    decider: Decider,
    decisions: Sequence[Decision],
    folder: PathLike,
    policies: Sequence[FoundPolicy | None] | None = None,
    budget: Budget | None = None,
    advice: Sequence[Advised | None] | None = None,
) -> list[str | None]:
    """One file for each decision, and its path; None where there is no verdict and no advice.

    With `policies`, one for each decision, the files also bound the optimum and what those earn,
    or have the bounds behind `advice`, as far as that can be done within `budget`.
    """
    certifier = Certifier(model, decider)
    paths: list[str | None] = []
    taken: Counter[str] = Counter()
    whole = budget or Budget()
    for k, decision in enumerate(decisions):
        abstraction, told = decision.abstraction, advice[k] if advice else None
        if decision.evidence is None and not told:
            paths.append(None)
            continue
        announce(f"writing the certificate of {abstraction.name}")
        stem = f"{_file_name(model.name)}.{_file_name(abstraction.name)}"
        taken[stem.lower()] += 1  # some file systems ignore case
        number = f".{taken[stem.lower()]}" * (taken[stem.lower()] > 1)
        path = Path(folder) / f"{stem}{number}.json"
        bounds = None
        if policies is not None and certifier.optimum(whole.part(share=0.5)):
            part = whole.part(share=0.7 if k + 1 < len(decisions) else 1)
            if told and told.advice != "keep":
                bounds = certifier.bounds_with_memory(abstraction, told, part)
            else:
                bounds = certifier.bounds(abstraction, policies[k], part)
        parts = certifier.certificate(decision, bounds, told).items()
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
        self._best: format.PolicyRecord | None = None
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
        self,
        decision: Decision,
        bounds: format.ValuesRecord | None = None,
        advised: Advised | None = None,
    ) -> dict[str, Json]:
        model, own = self._model, decision.abstraction
        stored = relabelled(model, own)
        record = format.Certificate(
            model=format.ModelRecord(model.name, model.summary.hash, names_in(model)),
            abstraction=abstraction_record(model, stored),
            values=bounds,
        )
        if decision.evidence is not None:
            evidence = stored_evidence(
                self._decider, decision, stored, lambda: self._as_checked(own)
            )
            record = replace(record, markov=Claim(decision.verdict.value), evidence=evidence)
        if advised:
            shown = values.LossLimit.parse(advised.limit).supports(advised.advice, bounds)
            record = replace(
                record, advice=format.AdviceRecord(advised.advice, advised.limit, shown)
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
                    self._optimum[0] = bound_of(self._model, backups, choices, values.ABOVE, budget)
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

    def bounds_with_memory(
        self, abstraction: Abstraction, advised: Advised, budget: Budget
    ) -> format.ValuesRecord | None:
        """Those behind `add_memory` or `add_feature`, as far as they can be had."""
        from absel_verify.analysis.certifying.memory import MemorySearch

        if (optimum := self.optimum(budget)) is None:
            return None
        found, limit = format.ValuesRecord(optimum), values.LossLimit.parse(advised.limit)
        model, best = remembering(self._model, [abstraction]), float(optimum.bound)
        border = best - float(limit.amount) * (abs(best) if limit.is_share else 1)
        steps = 1 / (1 - model.discount) if model.discount < 1 else _STEPS_OF_AN_EPISODE
        low, high = advised.with_memory
        with contextlib.suppress(TooLarge, Refused, OverflowError):
            if advised.advice == "add_feature":
                self._best = self._best or self._greedy(optimum, budget)
                found = replace(found, best=self._best)
            search = MemorySearch(model, abstraction, budget)
            for missed in _SHARES_MISSED:
                if advised.advice == "add_memory":
                    spare = missed * max(0, low - border) / 10
                    search.run(Range(low, math.inf), spare, budget.part(share=0.5))
                    found = replace(found, controller=search.controller(budget) or found.controller)
                    if limit.supports("add_memory", found):
                        break
                    continue
                spare = missed * min(best - high, 10 * max(0, border - high))
                search.run(Range(-math.inf, high), spare, budget.part(share=0.5))
                ceiling = search.ceiling(spare / 2 / min(steps, model.horizon or steps), budget)
                size = memory.numbers_in(ceiling)
                if size > MAX_NUMBERS_IN_COQ and limit.supports("add_feature", found):
                    break
                budget.spend(_WORK_A_NUMBER * size)
                memory.check_ceiling(model, abstraction, ceiling)
                if not found.ceiling or ceiling.bound < found.ceiling.bound:
                    found = replace(found, ceiling=ceiling)
        return found

    def _greedy(self, optimum: format.BoundRecord, budget: Budget) -> format.PolicyRecord | None:
        """The policy that sees all that matters, and does best by the optimum's vectors."""
        seen, vectors = keeping(optimum.components), values.read_vectors(optimum)
        backups = self._backups_for(self._reduced, values.NOTHING)
        later = [*vectors[1:], None] if self._model.horizon else vectors

        def row(time: int, state: State) -> Distribution:
            choices = ({action: ONE} for action in backups.process.moves(state))
            return max(choices, key=lambda choice: backups.of(state, choice, later[time]))

        return _policy_record(self._reduced, backups, seen, row, budget)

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
        numbers = {shown: k for k, shown in enumerate(policy.views())}
        table_at = functools.lru_cache(1)(policy.table_at)

        def row(time: int, shown: State) -> Distribution:
            cells = dict(zip(seen.entries, shown, strict=True))
            own = tuple(cells[label] for label in read if label is not None)
            format.require(own in numbers, "the policy has no row for it")
            return _exact_row(model, table_at(time)[numbers[own]].tolist())

        record = _policy_record(model, self._backups_for(model, seen), seen, row, budget)
        return self._policies.setdefault(key, record)

    def _backups_for(self, model: Model, seen: Abstraction) -> values.Backups:
        """Those over the fewest components are kept, since most policies need no more."""
        names = tuple(slice_of(model, seen.reads))
        if names in self._backups:
            return self._backups[names]
        backups = values.Backups(model, model_process(model, values.NOTHING, names))
        return backups if self._backups else self._backups.setdefault(names, backups)


def _policy_record(
    model: Model,
    backups: values.Backups,
    seen: Abstraction,
    row: Callable[[int, State], Distribution],
    budget: Budget,
) -> format.PolicyRecord | None:
    """`row` is asked for each time and abstract state that the policy meets."""
    view = model_process(model, seen, backups.process.names).view
    tables: list[dict[State, Distribution]] = [{} for _ in range(model.horizon or 1)]

    def choices(time: int, state: State) -> list[Distribution]:
        if (shown := view(state)) not in tables[time]:
            tables[time][shown] = row(time, shown)
        return [tables[time][shown]]

    earns = bound_of(model, backups, choices, values.BELOW, budget)
    stored = [
        [(value_json(y), [(value_json(a), p) for a, p in d.items()]) for y, d in table.items()]
        for table in tables
    ]
    return format.PolicyRecord(list(seen.entries), stored, earns) if earns else None


def _exact_row(model: Model, chances: Sequence[float]) -> Distribution:
    weights = {model.actions[k]: probability(simplest_near(p)) for k, p in enumerate(chances) if p}
    format.require(weights, "the policy has no action for it")
    return {action: weight / sum(weights.values(), ZERO) for action, weight in weights.items()}
