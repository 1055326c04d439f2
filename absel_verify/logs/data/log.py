"""A log in time order, from a table whose columns have been given their roles."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from absel_verify.core.defaults import REQUIRED
from absel_verify.core.errors import InputError, Place
from absel_verify.core.results import listed
from absel_verify.logs.data import history
from absel_verify.logs.data.columns import MISSING, Array, Column, is_words, words_column
from absel_verify.logs.data.episode_order import Order, arrange, run_lengths
from absel_verify.logs.data.history import Steps
from absel_verify.logs.data.layouts import PLAIN, is_next, is_observation, layout_of, name_key
from absel_verify.logs.data.number_parsing import NO_VALUE
from absel_verify.logs.data.roles import FLAG_ROLES, Roles
from absel_verify.logs.data.summary import LogSummary
from absel_verify.logs.data.table import RawTable, numbered_families

_MOST_COMPARED = 1000
_SHORTEST_TAIL = 16


@dataclass(frozen=True, eq=False)
class Log:
    """Rows by episode and step. `ended` is 1 at a terminal state, and MISSING if its cell is.

    The observation after an episode's last step may have a row of its own. There the reward is
    NaN, `ended` is MISSING, and the action is a copy of the one before.
    """

    summary: LogSummary
    features: Mapping[str, Column]
    actions: Mapping[str, Column]  # `action`, or the columns of an action that has several
    reward: Array
    ended: Array
    starts: Array  # the row is the first step of an episode
    continues: Array  # the next row is the next step of the same episode
    end_known: Array  # false where `ended` is 0 and the state entered may be terminal all the same
    places: Array  # where the row stood in the user's table, from 0
    families: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def log_of(table: RawTable, columns: Mapping[str, str] | None = None, literal: bool = False) -> Log:
    """If `literal`, as for a simulator's table, nothing is read into the names of the columns."""
    return _Reading(table, columns or {}, literal).log()


class _Reading:
    """One table on its way to a log. What the user should know goes into the table's notes."""

    def __init__(self, table: RawTable, named: Mapping[str, str], literal: bool) -> None:
        self.table, self.literal, self.place = table, literal, Place(table.name)
        self.layout = PLAIN if literal else layout_of(table.header)
        self.roles = Roles(table, named, None if literal else self.layout)
        self.found, self.note = self.roles.found, table.notes.append
        self.flags = {role: self.roles.flag(role) for role in FLAG_ROLES}
        self.episodes = self.gaps = self.unplaced = 0
        self.checking: list[str] = []  # the columns of next values that have yet to check the order

    def log(self) -> Log:
        names = self._other_columns()
        order = self._order(self._filled(names))
        self.episodes, self.gaps = int(order.opens.sum()), order.gaps
        steps, broken = self._steps(order, names), np.zeros(0, int)
        if not self.literal:
            steps, broken = self._checked(self._without_final_rows(steps, order))
            steps = self._with_doubts(steps)
        missing = self._missing_cells(steps)
        unknown = (~steps.end_known & (steps.ended == 0))[:-1] & steps.starts[1:]
        self._note_ends()
        self._note_words({**steps.features, **steps.actions})
        summary = LogSummary(
            name=self.table.name,
            rows=len(steps.reward) + self.unplaced,
            episodes=self.episodes,
            features=tuple(steps.features),
            missing_cells=missing,
            gaps=self.gaps,
            notes=tuple(self.table.notes),
            unknown_ends=int(unknown.sum()),
            layout=self.layout.tool or None,
        )
        steps = history.with_final_observations(steps, broken)
        marks = (steps.ended, steps.starts, steps.continues, steps.end_known, steps.places)
        families = self._families(list(steps.features))
        return Log(summary, steps.features, steps.actions, steps.reward, *marks, families)

    @property
    def _knows_terminals(self) -> bool:
        """Whether terminal states can be told from time limits."""
        return "terminated" in self.found or {"done", "truncated"} <= self.found.keys()

    def _other_columns(self) -> list[str]:
        cells, taken = self.table.columns, self.roles.taken | self.table.extras
        others = [name for name in cells if name not in taken]
        if empty := [name for name in others if pd.isna(cells[name]).all()]:
            self.note(f"Columns with no values were left out: {listed(empty)}.")
        return [name for name in others if name not in empty and not self._is_filler(name)]

    def _is_filler(self, name: str) -> bool:
        """Whether this is what `reset_index` leaves behind, or the number of the only task."""
        column = self.table.columns[name]
        if name == "task_index" and self.layout.observed:
            return len(pd.unique(column)) == 1
        return name in ("index", "level_0") and not is_words(column) and pd.Index(column).is_unique

    def _filled(self, others: list[str]) -> Array:
        cells = self.table.columns
        used = [name for name in (*self.roles.taken, *others) if name != self.found.get("stream")]
        filled = np.zeros(self.table.rows, bool)
        for name in used:
            filled |= ~pd.isna(cells[name])
        if not filled.any():
            raise InputError("the log has no rows", "Give one row a step.", self.place)
        if not self.literal and not any(is_words(cells[name]) or cells[name][-1] for name in used):
            filled &= ~self._unfilled(np.logical_and.reduce([cells[name] == 0 for name in used]))
        return filled

    def _unfilled(self, zero: Array) -> Array:
        """The tail of zeros of a buffer that never filled, if it is longer than any run of play."""
        stream, tail = self.roles.cells("stream"), np.zeros_like(zero)
        owners = np.zeros(len(zero)) if stream is None else pd.factorize(stream)[0]
        for rows in pd.Series(owners).groupby(owners).indices.values():
            runs = np.diff(np.flatnonzero(np.concatenate([[True], ~zero[rows], [True]]))) - 1
            if len(runs) > 1 and runs[-1] >= max(_SHORTEST_TAIL, 2 * runs[:-1].max()):
                tail[rows[-runs[-1] :]] = True
        if tail.any():
            self.note(f"The last {tail.sum():,} rows hold only zeros, so count as never filled.")
        return tail

    def _order(self, filled: Array) -> Order:
        roles, flags = self.roles, self.flags
        step, episode = roles.numbers("step"), roles.cells("episode")
        if self.layout.steps_are_times and step is not None and episode is not None:
            step = pd.Series(step).groupby(pd.factorize(episode)[0]).rank("dense").to_numpy()
        ends = [flags[role] for role in ("terminated", "truncated", "done", "last")]
        order = arrange(
            self.table,
            filled,
            stream=roles.cells("stream"),
            episode=episode,
            step=step,
            over=np.logical_or.reduce([flag == 1 for flag in ends]),
            first=flags["first"] == 1,
            unsure=np.logical_or.reduce([flag < 0 for flag in ends]),
        )
        self.unplaced = int(filled.sum()) - len(order.starts)
        if order.streams.sum() > 1:
            self.note(f"The rows are those of {order.streams.sum():,} environments, side by side.")
        return order

    def _steps(self, order: Order, names: list[str]) -> Steps:
        table, actions = self.table, self._actions()
        reward = self.roles.numbers("reward")
        if reward is not None and pd.isna(reward).all():
            raise InputError(f"column '{self.found['reward']}' is empty", "Fill it.", self.place)
        features = {name: order.of(table.columns.pop(name)) for name in names}
        observed = {k for name, ks in table.families.items() if is_observation(name) for k in ks}
        future = {}
        if not self.literal:
            future = history.next_values(features, order.continues, observed, table.header)
        if future:
            self.note(
                f"These columns come after the action, so are no features: {listed([*future])}."
            )
        later = {name: features.pop(name) for name in future}
        self.checking = [name for name, feature in future.items() if feature]
        ended, cut = self._ended(), self.flags["truncated"] == 1
        return Steps(
            features=features,
            following={feature: later[name] for name, feature in future.items() if feature},
            actions={name: order.of(column) for name, column in actions.items()},
            reward=order.of(np.zeros(len(ended), np.int8) if reward is None else reward),
            ended=order.of(ended),
            end_known=order.of(ended >= 0),
            starts=order.starts,
            continues=order.continues,
            cut=order.of(cut),
            streams=order.streams,
            places=order.of(np.arange(len(ended), dtype=np.int32)),
        )

    def _actions(self) -> dict[str, Column]:
        parts = {name: self.table.columns[name] for name in self.roles.acted}
        if not parts:
            return {"action": np.zeros(self.table.rows, np.int8)}
        absent = np.array([pd.isna(column) for column in parts.values()])
        given = (~absent).sum(axis=0)
        values = (pd.unique(one[~gone]) for one, gone in zip(parts.values(), absent, strict=True))
        if len(parts) > 1 and given.max() == 1 and all(len(one) <= 1 for one in values):
            # A sparse record, such as {"push": 1.0}, names the action.
            labels = [name.removeprefix("action_") for name in parts]
            return {"action": words_column(np.where(given, absent.argmin(0), MISSING), labels)}
        name = self.roles.acted[absent.sum(axis=1).argmax()]
        if not given.any():
            raise InputError(f"column '{name}' is empty", "Fill it.", self.place)
        if 2 * (given == len(parts)).sum() < np.count_nonzero(given):
            cause = f"on most rows a part of the action is missing, most often '{name}'"
            raise InputError(cause, "Fill its cells, with 0 if it was not used.", self.place)
        return parts if len(parts) > 1 else {"action": parts[name]}

    def _ended(self) -> Array:
        """1 only where the state entered is known to be terminal."""
        ended, cut, done = (self.flags[role] for role in ("terminated", "truncated", "done"))
        if "terminated" not in self.found:
            ended = done if self._knows_terminals else np.minimum(done, 0)
        # Gymnasium may set both flags. But if it is set at every time limit, it only means "done".
        if not self.literal and (ended[cut == 1] == 1).all():
            return np.where(cut == 1, 0, ended).astype(np.int8)
        return ended

    def _without_final_rows(self, steps: Steps, order: Order) -> Steps:
        if "last" in self.found:
            is_final = order.of(self.flags["last"] == 1) | (steps.ended == 1)
            if np.nansum(np.abs(steps.reward[is_final])) and not steps.reward[~is_final].any():
                self.note(
                    "Only the last rows of episodes have rewards, so they were read as steps."
                )
                return steps
            final = np.flatnonzero(is_final)
            shows = final[np.append(False, steps.continues[:-1])[final]]
            ended = steps.ended.copy()
            ended[shows - 1] = ended[shows]
            self.episodes -= int(order.opens[final].sum())
            steps = replace(steps, ended=ended)
        else:
            ends = [order.of(self.flags[role] == 1) for role in ("terminated", "truncated", "done")]
            final = shows = 1 + np.flatnonzero(np.logical_or.reduce(ends)[:-1] & ~order.streams[1:])
            if not history.are_reset_rows(steps, final, np.flatnonzero(order.streams)):
                return steps
            self.episodes -= int((~steps.continues[final]).sum())
        if len(final) == len(steps.reward):
            raise InputError("every row is the last of its episode", "Give steps too.", self.place)
        self.note(f"{len(final):,} rows hold only the observation after an end, and are no steps.")
        # Next values that the log has were checked on every step but these rows.
        steps = self._checked(replace(steps, continues=_without(steps.continues, final)))[0]
        self.checking = []
        return history.without_final_rows(steps, final, shows)

    def _checked(self, steps: Steps) -> tuple[Steps, Array]:
        """The steps, broken where the next row does not show the next values; and those rows."""
        broken = history.breaks_in(steps) if self.checking else np.zeros(0, int)
        if broken is None and "step" in self.found and "episode" in self.found:
            self.note(f"The next step does not show {listed(self.checking)}, which went unused.")
            return replace(steps, following={}), np.zeros(0, int)
        if broken is None:
            raise InputError(
                f"the rows are out of order: the next row seldom shows {listed(self.checking, 3)}",
                "Give the steps in the order of time, or name the columns that do with --episode "
                "and --step. If that is no next value, rename it.",
                self.place,
            )
        starts = steps.starts.copy()
        if self.found.keys() & {"episode", "step", "truncated", "done", "first"}:
            self.gaps += len(broken)
        elif len(broken):
            starts[broken + 1] = True
            self.episodes += len(broken)
            self.note(
                f"{len(broken):,} rows end an episode, as the next row is not their next state."
            )
        return replace(steps, starts=starts, continues=_without(steps.continues, broken)), broken

    def _with_doubts(self, steps: Steps) -> Steps:
        """Mark the ends whose kind, or whose reward, the log does not show."""
        ended, known = steps.ended, steps.ended >= 0
        if not self._knows_terminals:
            known &= steps.continues | steps.cut
        elif name_key(self.found.get("truncated")).startswith("timeout") or "done" in self.found:
            known &= ~history.masked_ends(steps)
        if self.layout.bootstraps:
            ages = run_lengths(steps.continues)
            at_limit = ages == ages.max()
            rewards = steps.reward[at_limit]
            # A critic's values are never round numbers.
            if not np.allclose(rewards, np.round(rewards, 2), rtol=1e-6, atol=0):
                ended = np.where(at_limit, MISSING, ended).astype(np.int8)
                self.note("The last step of the longest episodes may pay a critic's value: unused.")
        return replace(steps, ended=ended, end_known=known & (ended >= 0))

    def _missing_cells(self, steps: Steps) -> int:
        columns = {**steps.features, **steps.actions, "reward": steps.reward}
        counts = {name: int(pd.isna(column).sum()) for name, column in columns.items()}
        if sparse := [name for name, count in counts.items() if 10 * count > len(steps.reward)]:
            self.note(f"Over a tenth of the cells are missing in {listed(sparse)}.")
        flags = sum(int((flag < 0).sum()) for flag in self.flags.values())
        return sum(counts.values()) + flags + self.unplaced

    def _note_ends(self) -> None:
        if self.episodes == 1 and not self.found.keys() - REQUIRED:
            self.note("Nothing marks episodes, so the log was read as one long episode.")
        elif "done" in self.found and not self._knows_terminals:
            self.note(
                f"'{self.found['done']}' does not tell terminal states from time limits, so ends "
                f"count as cut off. If all are terminal, pass --terminated '{self.found['done']}'."
            )
        elif not self._knows_terminals:
            self.note("There is no terminated column, so the ends of episodes count as cut off.")

    def _note_words(self, columns: Mapping[str, Column]) -> None:
        if later := [name for name in columns if not self.literal and is_next(name)]:
            self.note(
                f"No feature's next value is in {listed(later)}, so that counts as known before "
                "the action."
            )
        for name, column in columns.items():
            if is_words(column) and len(words := column.categories.intersection(NO_VALUE)):
                self.note(f"'{words[0]}' in column '{name}' was read as a word, not as missing.")
            if is_words(column) and (twins := _look_alikes(column.categories[:_MOST_COMPARED])):
                self.note(f"'{twins[0]}' and '{twins[1]}' in column '{name}' count as two values.")

    def _families(self, features: list[str]) -> dict[str, tuple[str, ...]]:
        known = set(features)
        nested = {k: tuple(filter(known.__contains__, v)) for k, v in self.table.families.items()}
        return numbered_families(features) | {
            k: v for k, v in nested.items() if v and k not in known
        }


def _without(marks: Array, rows: Array) -> Array:
    marks = marks.copy()
    marks[rows] = False
    return marks


def _look_alikes(words: Iterable[object]) -> tuple[str, str] | None:
    first: dict[str, str] = {}
    for word in map(str, words):
        earlier = first.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
        if earlier != word:
            return earlier, word
    return None
