"""The two-slice network of a log: its variables, their parents, and its model file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.core.results import listed
from absel_verify.logs.data.columns import Codes, Column, is_words
from absel_verify.logs.data.log import Log
from absel_verify.logs.data.table import unused_name
from absel_verify.logs.features.discretization import Discretizer
from absel_verify.logs.features.observed import Observer
from absel_verify.logs.fitting.cpds import (
    ANYTHING,
    FittedNode,
    as_value,
    availability_of,
    combinations,
    noise_of,
    rule_of,
)
from absel_verify.logs.fitting.goodness_of_fit import model_test
from absel_verify.logs.fitting.result import FittedRule, ModelTest
from absel_verify.logs.fitting.structure_learning import learn_parents, settle_absent_arcs
from absel_verify.logs.independence.lagged_features import AbstractLog
from absel_verify.model.expressions.memory import HIDDEN
from absel_verify.model.expressions.parser import is_plain_name
from absel_verify.model.expressions.tree import ACTION, next_value, now
from absel_verify.model.factored_mdp import REWARD, Model, keeping
from absel_verify.model.spec.builder import MODEL_FORMAT
from absel_verify.model.spec.writer import inline

MAX_FEATURES = 60
MAX_VALUES = 1000

_FEW_STARTS = 100
# Of the ends at a time limit, so many may look otherwise because of gaps and missing cells.
_STRAY_SHARE = 0.1


def _quoted(name: str) -> str:
    return name if is_plain_name(name) else f"`{name}`"


def _expressible(log: Log, notes: list[str]) -> Log:
    """The log with other spellings for the few names and words that a model file cannot hold."""
    taken = set(log.features)

    def respelt(text: str, spelling: str, used: set[str]) -> str:
        if spelling != text:
            spelling = unused_name(spelling, used)
            notes.append(f"A model file cannot hold '{text}', so it is written '{spelling}'.")
        return spelling

    def column_of(column: Column) -> Column:
        words = set(column.categories) if is_words(column) else set()
        marks = {k: respelt(k, f"({k})", words) for k in (ANYTHING, HIDDEN) if k in words}
        return column.rename_categories(marks) if marks else column

    features = {
        respelt(name, name.replace("`", "'"), taken): column_of(column)
        for name, column in log.features.items()
    }
    actions = {name: column_of(column) for name, column in log.actions.items()}
    summary = msgspec.structs.replace(log.summary, features=tuple(features))
    return replace(log, summary=summary, features=features, actions=actions)


def _trace(log: Log, bins: int | None) -> AbstractLog:
    place = Place(log.summary.name)
    if not 1 <= len(log.features) <= MAX_FEATURES:
        cause = f"the log has {len(log.features):,} features, and fit takes 1 to {MAX_FEATURES}"
        raise InputError(cause, "Add some, or leave some out with --ignore.", place)
    trace = AbstractLog(Discretizer(log, bins), Observer(log).features(keeping(log.features)))
    for name, column in (trace.entries | {"action": trace.coding.action}).items():
        if column.size > MAX_VALUES:
            cause = f"'{name}' has {column.size:,} values, over the limit of {MAX_VALUES:,}"
            raise InputError(cause, "Use --bins for numbers, or leave it out with --ignore.", place)
    if not (trace.usable & log.starts).any():
        fix = "Fill in the missing cells, or leave their columns out with --ignore."
        raise InputError("no episode begins with a complete row", fix, place)
    return trace


class FittedNetwork:
    """The variables of one step and of the start, and their parents."""

    def __init__(self, log: Log, bins: int | None) -> None:
        self.notes: list[str] = []
        self.log = log = _expressible(log, self.notes)
        self.trace = _trace(log, bins)
        trace, coding = self.trace, self.trace.coding
        usable, moved = np.flatnonzero(trace.usable), np.flatnonzero(trace.has_next)
        self.now = {
            k: FittedNode(_quoted(k), column, usable) for k, column in trace.entries.items()
        }
        self.action = FittedNode("action", coding.action, usable)
        self.next = {
            k: FittedNode(f"next({_quoted(k)})", c, moved) for k, c in self._entered().items()
        }
        self.end_name = "ended"
        while self.end_name in self.now:
            self.end_name += "_"
        ends = trace.usable & (log.ended == 1)
        told = np.flatnonzero(trace.usable & (log.end_known | (log.ended == 1)))
        self.end = FittedNode(f"next({self.end_name})", Codes(log.ended, [0, 1]), told)
        # The reward may read the state entered, which is on record unless the episode stopped.
        self.hides_terminals = self._may_hide_terminals()
        reads_later = len(moved) and not self.hides_terminals
        later = [*[self.end] * bool(ends.any()), *self.next.values()] if reads_later else []
        known = np.flatnonzero(trace.has_next | ends) if reads_later else usable
        numbers = log.reward.astype(float) if coding.reward.binned else None
        self.reward = FittedNode("reward", coding.fine_reward, known, numbers)
        inputs = [*self.now.values(), self.action]
        entered = list(self.next.values())
        candidates = {node: inputs + [n for n in entered if n is not node] for node in entered}
        candidates |= {self.end: inputs} if ends.any() else {}
        self.parents = learn_parents(candidates | {self.reward: inputs + later})
        self.arcs = {k: settle_absent_arcs(k, found, inputs) for k, found in self.parents.items()}
        self.parents = {node: arcs.parents for node, arcs in self.arcs.items()}
        reads = self.parents[self.reward]
        if ends.any() and self.end not in reads and set(reads) & set(entered):
            reads.append(self.end)

    def _may_hide_terminals(self) -> bool:
        """Whether there are ends of unknown kind that a time limit alone does not explain."""
        trace, log = self.trace, self.log
        if not log.summary.unknown_ends or (log.ended == 1).any():
            return False
        goes_on = trace.has_next & np.roll(trace.usable, -1)
        is_last = trace.usable & ~goes_on & ~log.end_known
        is_last[np.flatnonzero(trace.usable)[-1]] = False  # the log may stop anywhere
        is_early = trace.age[is_last] < trace.age[trace.usable].max()
        only_there = (
            ~np.isin(entry.codes[is_last], entry.codes[goes_on]) for entry in trace.entries.values()
        )
        return any(rows.sum() > _STRAY_SHARE * is_last.sum() for rows in (is_early, *only_there))

    def _entered(self) -> dict[str, Codes]:
        """Each feature on the next row. Where there is none, it matches anything."""
        found = {}
        for name, column in self.trace.entries.items():
            codes = np.where(self.trace.has_next, np.roll(column.codes, -1), column.size)
            found[name] = Codes(codes, [*column.labels, ANYTHING])
        return found

    def rules(self) -> tuple[FittedRule, ...]:
        found = []
        for node, arcs in self.arcs.items():
            seen, every = combinations(arcs.parents, node.rows)
            rule = FittedRule(
                name=node.name,
                parents=tuple(parent.name for parent in arcs.parents),
                undecided=tuple(other.name for other in arcs.undecided),
                rows=len(node.rows),
                combinations_seen=seen,
                combinations=every,
                too_large=tuple(other.name for other in arcs.too_large),
            )
            found.append(rule)
        return tuple(found)

    def test(self, model: Model, alpha: float) -> ModelTest:
        """Hold `model`, as read back from the description, against the rows of the log."""
        end, entered = next_value(self.end_name), {next_value(k): v for k, v in self.next.items()}
        nodes = {now(name): node for name, node in self.now.items()} | entered
        nodes |= {ACTION: self.action, end: self.end, REWARD: self.reward}
        # A real-valued reward is only summarised, by its means.
        reward = [REWARD] * (self.reward.numbers is None)
        moved = self.trace.has_next
        parts = [
            ([*entered, *reward], np.flatnonzero(moved)),
            (reward, self.reward.rows[~moved[self.reward.rows]]),
            ([end] * (self.end in self.parents), self.end.rows),
        ]
        return model_test(model, nodes, [*self.now.values(), self.action], parts, alpha)

    def description(self, estimated: str) -> dict[str, object]:
        summary, names = self.log.summary, {*self.now, "action", self.end_name}
        reads = self.parents[self.reward]
        parts = {
            "format": MODEL_FORMAT,
            "name": Path(summary.name).stem,
            "estimated": estimated,
            "actions": inline([*map(as_value, self.action.column.labels)]),
            "horizon": self._horizon(),
            "components": self._components(names),
            "reward": rule_of(self.reward, reads, names, is_reward=True),
            "reward_noise": noise_of(self.reward, reads) or None,
            "terminal": self.end_name if self.end in self.parents else None,
            "available": self._available(),
        }
        later = {self.end, *self.next.values()}
        if any(later.intersection(parents) for parents in self.parents.values()):
            self.notes.append(
                "An arc from a next value may stand for a draw that both share and the log hides. "
                "What drives that draw then acts through the arc."
            )
        if self.reward.numbers is not None:
            self.notes.append("The reward has many values, so it is a table of means with noise.")
        if binned := [name for name, node in self.now.items() if node.column.binned]:
            self.notes.append(f"Real values were cut into ranges: {listed(binned)}.")
        if fixed := [name for name, node in self.now.items() if node.column.size == 1]:
            self.notes.append(f"No arc from {listed(fixed)} could be seen: it never varies.")
        return {key: part for key, part in parts.items() if part is not None}

    def _components(self, names: set[str]) -> dict[str, dict[str, object]]:
        rows = np.flatnonzero(self.trace.usable & self.log.starts)
        if len(rows) < _FEW_STARTS:
            self.notes.append(
                f"The start distribution rests on few episodes ({len(rows)}); check it."
            )
        firsts = [FittedNode(node.name, node.column, rows) for node in self.now.values()]
        reads = learn_parents({node: [n for n in firsts if n is not node] for node in firsts})
        components: dict[str, dict[str, object]] = {}
        for (name, entered), first in zip(self.next.items(), firsts, strict=True):
            components[name] = {
                "values": inline([*map(as_value, first.column.labels)]),
                "start": rule_of(first, reads[first], names, is_reward=False),
            }
            if len(entered.rows):
                rule = rule_of(entered, self.parents[entered], names, is_reward=False)
                components[name]["next"] = rule
        if not self.trace.has_next.any():
            self.notes.append("No step follows another, so the components keep their values.")
        if self.end in self.parents:
            rule = rule_of(self.end, self.parents[self.end], names, is_reward=False)
            components[self.end_name] = {"values": inline([0, 1]), "start": 0, "next": rule}
            self.notes.append(
                f"A log does not show the state that ends an episode, so {self.end_name} was added."
            )
        return components

    def _available(self) -> dict[str, object] | None:
        reads = learn_parents({self.action: list(self.now.values())})[self.action]
        if available := availability_of(self.action, reads):
            self.notes.append(
                f"At some values of {listed([node.name for node in reads])}, some actions were "
                "never taken, so they are not available there. If only the policy avoided them, "
                "edit `available`."
            )
        return available

    def _horizon(self) -> int | None:
        """The length at which episodes were cut off, if several were and none ran longer."""
        is_last = self.trace.usable & ~(self.trace.has_next & np.roll(self.trace.usable, -1))
        lengths = self.trace.age[is_last] + 1
        cut = lengths[self.log.ended[is_last] == 0][:-1]
        longest = int(lengths.max())
        return longest if np.sum(cut == longest) > max(1, len(cut) / 2) else None
