"""A log in time order: which column is what, and which rows follow one another."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from absel_verify.core.defaults import REQUIRED, ROLES
from absel_verify.core.delimited import MissingColumn, column_key, find_column
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.results import listed
from absel_verify.logs.data.columns import MISSING, Array, Column, is_words
from absel_verify.logs.data.episode_order import arrange
from absel_verify.logs.data.number_parsing import NO_VALUE
from absel_verify.logs.data.summary import LogSummary as LogSummary
from absel_verify.logs.data.table import RawTable, numbered_families

# In place of a column's name: the log has no action, or no reward.
NO_COLUMN = "none"

_FLAGS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1)
_FLAGS |= dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), 0)
_MOST_COMPARED = 1000
_OTHER_NAMES = {
    "episode": ("ep", "episode_id", "eps_id", "trajectory", "trajectory_id", "session_id"),
    "step": ("t", "timestep", "time_step", "step_id"),
    "terminated": ("done", "dones", "terminal", "terminals", "is_terminal", "terminations"),
    "truncated": ("timeout", "timeouts", "truncations"),
}


@dataclass(frozen=True, eq=False)
class Log:
    """Rows by episode and step. `ended` is 0, 1 or MISSING; all 0 if the log does not say."""

    summary: LogSummary
    features: Mapping[str, Column]
    actions: Mapping[str, Column]  # `action`, or the columns of an action that has several
    reward: Array
    ended: Array
    starts: Array  # the row is the first step of an episode
    continues: Array  # the next row is the next step of the same episode
    end_known: Array
    families: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def role_names(columns: Mapping[str, str] | None) -> dict[str, str]:
    """The column that each role is looked for under."""
    for role in columns or {}:
        if role not in ROLES:
            raise InputError(f"a log has no '{role}' column to name", near_name(role, ROLES))
    return {role: role for role in ROLES} | dict(columns or {})


def log_of(table: RawTable, columns: Mapping[str, str] | None = None, literal: bool = False) -> Log:
    found, acted = _find_roles(table, columns or {})
    cells = table.columns
    others = [name for name in cells if name not in (*found.values(), *acted)]
    features = [name for name in others if not _is_filler(name, cells[name])]
    missing = {name: pd.isna(cells[name]) for name in [*acted, *found.values(), *features]}
    filled = ~np.logical_and.reduce(list(missing.values()))
    if not filled.any():
        raise InputError("the log has no rows", "Give one row a step.", Place(table.name))
    if empty := [name for name in others if pd.isna(cells[name]).all()]:
        table.notes.append(f"Columns with no values were left out: {listed(empty)}.")
    flags = {role: _flag(table, found.get(role), len(filled)) for role in ROLES[-2:]}
    missing |= {found[role]: flag < 0 for role, flag in flags.items() if role in found}
    for name in filter(None, (*acted, found.get("reward"))):
        if missing[name].all():
            raise InputError(f"column '{name}' is empty", "Fill it.", Place(table.name))
    nothing = np.zeros(len(filled), np.int8)
    reward = _numbers(table, found["reward"]) if "reward" in found else nothing
    actions = {name if len(acted) > 1 else "action": cells[name] for name in acted}
    order = arrange(
        table,
        filled,
        episode=cells[found["episode"]] if "episode" in found else None,
        step=_numbers(table, found["step"], whole=True) if "step" in found else None,
        over=(flags["terminated"] == 1) | (flags["truncated"] == 1),
        unsure=(flags["terminated"] < 0) | (flags["truncated"] < 0),
    )
    summary = LogSummary(
        name=table.name,
        rows=int(filled.sum()),
        episodes=order.episodes,
        features=tuple(features),
        missing_cells=sum(int(np.count_nonzero(absent & filled)) for absent in missing.values()),
        gaps=order.gaps,
        notes=(*table.notes, *_notes(table, found, features, acted)),
    )
    return Log(
        summary,
        {name: order.of(cells.pop(name)) for name in features},
        {name: order.of(column) for name, column in (actions or {"action": nothing}).items()},
        order.of(reward),
        order.of(flags["terminated"]),
        order.starts,
        order.continues,
        order.of(flags["terminated"]) >= 0,
        _families(table, features),
    )


def _families(table: RawTable, features: list[str]) -> dict[str, tuple[str, ...]]:
    known = set(features)
    nested = {k: tuple(filter(known.__contains__, every)) for k, every in table.families.items()}
    return numbered_families(features) | {k: v for k, v in nested.items() if v and k not in known}


def _columns_named(table: RawTable, role: str, name: str) -> tuple[str, ...]:
    """The columns that play `role`. Only an action may have several."""
    if role in REQUIRED and name.lower() == NO_COLUMN and not table.members(name):
        if table.members(role):
            table.leave_out(role)
        return ()
    is_list = role == "action" and not table.members(name)
    found: list[str] = []
    for part in map(str.strip, name.split(",") if is_list else [name]):
        if not (members := table.members(part)):
            raise missing_role(role, part, near_name(part, table.columns), Place(table.name))
        found += members
    if len(found) > 1 and role != "action":
        cause = f"column '{name}' holds {len(found):,} numbers a row"
        raise InputError(cause, f"Name one of them with --{role}.", Place(table.name))
    return tuple(dict.fromkeys(found))


def missing_role(role: str, column: str, near: str, place: Place) -> MissingColumn:
    without = f", or pass --{role} {NO_COLUMN}" if role in REQUIRED else ""
    return MissingColumn.named(
        column, f"{near} Name the column with --{role}{without}.".strip(), place
    )


def _find_roles(
    table: RawTable, named: Mapping[str, str]
) -> tuple[dict[str, str], tuple[str, ...]]:
    """The column of each role but the action, and the columns of the action."""
    found: dict[str, str] = {}
    names = role_names(named)
    acted = _columns_named(table, "action", names.pop("action"))
    taken = {*acted, *(find_column(name, table.columns) for name in named.values())}
    for role, name in names.items():
        if role in (*REQUIRED, *named):
            column = next(iter(_columns_named(table, role, name)), None)
        elif (column := find_column(name, table.columns)) in taken:
            continue
        if column in (*found.values(), *acted):
            cause = f"column '{column}' is given two roles"
            raise InputError(cause, f"Name another with --{role}.", Place(table.name))
        if column is not None:
            found[role] = column
    for name in table.columns.keys() - {*found.values(), *acted}:
        for role in ("episode", "terminated", "truncated"):
            if role not in found and _one_slip_apart(column_key(name), role):
                raise InputError(
                    f"column '{name}' would be read as a feature",
                    f"Did you mean '{role}'? Rename it, or pass --{role} '{name}'.",
                    Place(table.name),
                )
    return found, acted


def _one_slip_apart(first: str, second: str) -> bool:
    """Whether a letter was dropped, added, changed or moved."""

    def shortened(word: str) -> set[str]:
        return {word[:k] + word[k + 1 :] for k in range(len(word) + 1)}

    return len(first) <= len(second) + 1 and bool(shortened(first) & shortened(second))


def _is_filler(name: str, column: Column) -> bool:
    """Whether this is what `reset_index` leaves behind, or has no cells at all."""
    is_index = name in ("index", "level_0") and not is_words(column)
    return bool(pd.isna(column).all()) or (is_index and pd.Index(column).is_unique)


def _refuse(table: RawTable, name: str, wrong: Array, what: str, fix: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        cause = f"'{table.columns[name][row]}' in column '{name}' is not {what}"
        raise InputError(cause, fix, table.locate(row))


def _numbers(table: RawTable, name: str, whole: bool = False) -> Array:
    column = table.columns[name]
    fix = "Correct it, or leave the cell empty."
    if is_words(column):
        words = pd.Series(column.categories).astype(str).replace(dict.fromkeys(NO_VALUE, "nan"))
        values = pd.to_numeric(words.str.replace(",", "."), errors="coerce").to_numpy(float)
        wrong = np.append(np.isnan(values) & (words != "nan"), False)[column.codes]
        _refuse(table, name, wrong, "a number", fix)
        column = np.append(values, np.nan)[column.codes]
    if column.dtype.kind == "f":
        _refuse(table, name, np.isinf(column), "a finite number", fix)
        if whole:
            _refuse(table, name, column % 1 > 0, "a whole number", "Count the steps 0, 1, 2, ...")
    return column


def _flag(table: RawTable, name: str | None, rows: int) -> Array:
    if name is None:
        return np.zeros(rows, np.int8)
    column = table.columns[name]
    unknown = 2
    if is_words(column):
        meanings = _FLAGS | {word.lower(): MISSING for word in NO_VALUE}
        values = [meanings.get(str(word).lower(), unknown) for word in column.categories]
        flag = np.array([*values, MISSING], np.int8)[column.codes]
    else:
        flag = (column == 1).astype(np.int8)
        flag[(column != 0) & (column != 1)] = unknown
        flag[pd.isna(column)] = MISSING
    _refuse(table, name, flag == unknown, "a flag", "Write true or false, 1 or 0, yes or no.")
    # People often mark only the rows where it holds.
    return flag if (flag == 0).any() else np.maximum(flag, 0)


def _notes(
    table: RawTable, found: Mapping[str, str], features: list[str], acted: tuple[str, ...]
) -> list[str]:
    notes = [
        f"Column '{name}' was read as a feature. If it means {role}, pass --{role} '{name}'."
        for role, names in _OTHER_NAMES.items()
        for name in features
        if role not in found and column_key(name) in names
    ]
    if not found.keys() - REQUIRED:
        notes.append("Nothing marks episodes, so the log was read as one long episode.")
    elif "terminated" not in found:
        notes.append("There is no terminated column, so the ends of episodes count as cut off.")
    if later := [name for name in features if column_key(name).startswith("next_")]:
        notes.append(
            f"Features are what was known before the action. If {listed(later)} came after it, "
            "leave that out with --ignore."
        )
    for name in [*features, *acted]:
        column = table.columns[name]
        if is_words(column) and len(words := column.categories.intersection(NO_VALUE)):
            notes.append(f"'{words[0]}' in column '{name}' was read as a word, not as missing.")
        if is_words(column) and (twins := _look_alikes(column.categories[:_MOST_COMPARED])):
            notes.append(f"'{twins[0]}' and '{twins[1]}' in column '{name}' count as two values.")
    return notes


def _look_alikes(words: Iterable[object]) -> tuple[str, str] | None:
    first: dict[str, str] = {}
    for word in map(str, words):
        earlier = first.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip("."), word)
        if earlier != word:
            return earlier, word
    return None
