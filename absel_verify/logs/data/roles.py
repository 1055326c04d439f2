"""Which column of a table is what, and its cells as numbers or flags."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from absel_verify.core.defaults import REQUIRED, ROLES
from absel_verify.core.delimited import MissingColumn, column_key
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.logs.data.columns import MISSING, Array, Column, is_words
from absel_verify.logs.data.layouts import (
    EVERYDAY_WORDS,
    NAMES,
    PLAIN,
    STREAM_WORDS,
    Layout,
    name_key,
    role_named,
)
from absel_verify.logs.data.number_parsing import NO_VALUE
from absel_verify.logs.data.table import RawTable, numbered_families

# In place of a column's name: no column has the role.
NO_COLUMN = "none"
FLAG_ROLES = ("terminated", "truncated", "done", "first", "last")

_NO_FLAG = 2
_FLAGS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1)
_FLAGS |= dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), 0)
_FLAGS |= {word.lower(): MISSING for word in NO_VALUE}


def missing_role(role: str, column: str, near: str, place: Place) -> MissingColumn:
    without = f", or pass --{role} {NO_COLUMN}" if role in REQUIRED else ""
    return MissingColumn.named(
        column, f"{near} Name the column with --{role}{without}.".strip(), place
    )


class Roles:
    """`acted` are the columns of the action, and `found` the column of each other role.

    With a `layout`, a role that is not `named` is looked for under other tools' names too.
    """

    def __init__(self, table: RawTable, named: Mapping[str, str], layout: Layout | None) -> None:
        self.table, self.named, self.layout = table, named, layout
        self.found: dict[str, str] = {}
        self.acted = self._columns("action", named.get("action") or self._usual_name("action"))
        for role, name in named.items():
            if role != "action":
                self._take(role, name)
        for role in ROLES[1:]:
            name = self._usual_name(role)
            is_free = bool(table.members(name)) and table.members(name)[0] not in self.taken
            if role not in named and (role in REQUIRED or is_free):
                self._take(role, name)
        if layout:
            self._guess(layout)
        self._refuse_slips()

    @property
    def taken(self) -> set[str]:
        return {*self.found.values(), *self.acted}

    def flag(self, role: str) -> Array:
        """0, 1 or MISSING for each row; all 0 if no column has the role."""
        if (name := self.found.get(role)) is None:
            return np.zeros(self.table.rows, np.int8)
        flag = _flag_codes(self.table.columns[name])
        self._refuse(name, flag == _NO_FLAG, "a flag", "Write true or false, 1 or 0, yes or no.")
        # People often mark only the rows where it holds.
        return flag if (flag == 0).any() else np.maximum(flag, 0)

    def numbers(self, role: str) -> Array | None:
        if (name := self.found.get(role)) is None:
            return None
        column, fix = self.table.columns[name], "Correct it, or leave the cell empty."
        if is_words(column):
            words = pd.Series(column.categories).astype(str).replace(dict.fromkeys(NO_VALUE, "nan"))
            values = pd.to_numeric(words.str.replace(",", "."), errors="coerce").to_numpy(float)
            wrong = np.append(np.isnan(values) & (words != "nan"), False)[column.codes]
            self._refuse(name, wrong, "a number", fix)
            column = np.append(values, np.nan)[column.codes]
        if column.dtype.kind == "f":
            self._refuse(name, np.isinf(column), "a finite number", fix)
            if role == "step":
                self._refuse(name, column % 1 > 0, "a whole number", "Count the steps 0, 1, 2, ...")
        return column

    def cells(self, role: str) -> Column | None:
        return self.table.columns[self.found[role]] if role in self.found else None

    def _refuse(self, name: str, wrong: Array, what: str, fix: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            cause = f"'{self.table.columns[name][row]}' in column '{name}' is not {what}"
            raise InputError(cause, fix, self.table.locate(row))

    def _usual_name(self, role: str) -> str:
        if role not in REQUIRED or not self.layout:
            return role
        names = [*self.table.families, *self.table.columns]
        spelt = {name_key(name): name for name in (*numbered_families(names), *names)}
        lacking = NO_COLUMN if role == "reward" and self.layout.may_lack_reward else role
        return next((spelt[name] for name in NAMES[role] if name in spelt), lacking)

    def _columns(self, role: str, name: str) -> tuple[str, ...]:
        """The columns that play `role`. Only an action may have several."""
        table, place = self.table, Place(self.table.name)
        if name.lower() == NO_COLUMN and not table.members(name):
            if role in REQUIRED and table.members(usual := self._usual_name(role)):
                table.leave_out(usual)
            return ()
        is_list = role == "action" and not table.members(name)
        found: list[str] = []
        for part in map(str.strip, name.split(",") if is_list else [name]):
            if not (members := table.members(part)):
                raise missing_role(role, part, near_name(part, table.columns), place)
            found += members
        if len(found) > 1 and role != "action":
            cause = f"column '{name}' holds {len(found):,} numbers a row"
            raise InputError(cause, f"Name one of them with --{role}.", place)
        return tuple(dict.fromkeys(found))

    def _take(self, role: str, name: str) -> None:
        for column in self._columns(role, name):
            if column in self.taken:
                cause = f"column '{column}' is given two roles"
                raise InputError(cause, f"Name another with --{role}.", Place(self.table.name))
            self.found[role] = column

    def _guess(self, layout: Layout) -> None:
        if (name := self.found.get("episode")) and (role := self._marks(name)):
            self.found[role] = self.found.pop("episode")
        if "last" in layout.own_roles and name_key(self.found.get("truncated")) == "is_last":
            self.found["last"] = self.found.pop("truncated")
        refused = {role for role, name in self.named.items() if name.lower() == NO_COLUMN}
        refused |= {"done", "first", "last"} if "terminated" in refused else set()
        refused |= {"stream"} if "episode" in refused else set()
        lone = {name: members[0] for name, members in self.table.families.items() if members}
        columns = {name: name for name in self.table.columns}
        columns |= {name: column for name, column in lone.items() if self._is_alone(name)}
        usual = {
            name: "stream" if name_key(name) in STREAM_WORDS else role_named(name, layout)
            for name in columns
        }
        for role in ("stream", "episode", "step", *FLAG_ROLES):
            for name in (name for name in columns if usual[name] == role):
                is_open = role not in (*self.found, *refused) and columns[name] not in self.taken
                if is_open and self._bears_out(role, name_key(name), columns[name]):
                    self.found[role] = columns[name]

    def _is_alone(self, family: str) -> bool:
        members = self.table.families[family]
        return len(members) == 1 and members[0] in self.table.columns

    def _marks(self, name: str) -> str | None:
        """The role of a column that was given as the episode, if it holds no episode's labels."""
        key, flag = name_key(name), _flag_codes(self.table.columns[name])
        if key in (*STREAM_WORDS, *NAMES["stream"]):
            return "stream"
        if (flag == _NO_FLAG).any():
            return None
        if (usual := role_named(key, self.layout or PLAIN)) in FLAG_ROLES:
            return usual
        marks = np.flatnonzero(flag == 1)
        are_apart = len(marks) > 2 and np.mean(np.diff(marks) > 2) > 0.5
        return ("first" if marks[0] == 0 else "done") if are_apart else None

    def _bears_out(self, role: str, key: str, name: str) -> bool:
        """Whether the cells of a column fit the role that its name suggests."""
        column = self.table.columns[name]
        if pd.isna(column).all():
            return False
        if role == "stream":
            return key not in STREAM_WORDS or self._takes_turns(name)
        if role == "step":
            return not is_words(column) and self._counts_steps(column)
        if key not in EVERYDAY_WORDS:
            return True
        flag = _flag_codes(column)
        if (flag == _NO_FLAG).any():
            return False
        ended, cut = (self.flag(one) == 1 for one in ("terminated", "truncated"))
        if role == "done" and {"terminated", "truncated"} <= self.found.keys():
            return any(np.array_equal(flag == 1, ends) for ends in (ended, ended | cut))
        if role == "done" and (flag[ended] != 1).any():
            return False
        has_labels = "episode" in self.found and "stream" not in self.found
        if has_labels and ("episode" not in self.named or "step" in self.found):
            return bool((flag == 1).sum() <= len(pd.unique(self.cells("episode"))))
        return role != "first" or flag[0] == 1

    def _counts_steps(self, column: Array) -> bool:
        if np.any(column % 1 > 0):
            return False
        owners = [self.cells(role) for role in ("stream", "episode") if role in self.found]
        if not owners:
            return bool(np.mean(np.diff(column) == 1) >= 0.5)
        values = pd.unique(column)
        is_dense = np.isin(values + 1, values).mean() >= 0.5
        is_order = is_dense or bool(self.layout and self.layout.steps_are_times)
        repeats = (
            "episode" in self.found and not pd.MultiIndex.from_arrays([*owners, column]).is_unique
        )
        return is_order and not repeats

    def _takes_turns(self, name: str) -> bool:
        """Whether the rows go round the values of a column, as a vector environment's do."""
        codes = pd.factorize(self.table.columns[name])[0]
        count, changes = codes.max() + 1, np.diff(codes) != 0
        if not 1 < count <= len(codes) / 2:
            return False
        episode, step = self.cells("episode"), self.cells("step")
        if episode is not None and step is not None:
            return not pd.MultiIndex.from_arrays([episode, step]).is_unique
        if episode is not None and pd.Index(pd.factorize(episode)[0]).is_monotonic_increasing:
            return False  # one episode after another
        if np.mean(codes[count:] == codes[:-count]) > 0.9 and changes.mean() > 0.9:
            return True
        if episode is None and name_key(name) in ("env", "worker") and changes.mean() > 0.4:
            raise InputError(
                f"column '{name}' may say which of several environments a row is from",
                f"If so, pass --episode '{name}'. If it is a feature, pass --episode {NO_COLUMN}.",
                Place(self.table.name),
            )
        return False

    def _refuse_slips(self) -> None:
        for name in self.table.columns.keys() - self.taken:
            for role in ("episode", "terminated", "truncated"):
                is_open = role not in (*self.found, *self.named)
                if is_open and _one_slip_apart(column_key(name), role):
                    raise InputError(
                        f"column '{name}' would be read as a feature",
                        f"Did you mean '{role}'? Rename it, or pass --{role} '{name}'.",
                        Place(self.table.name),
                    )


def _one_slip_apart(first: str, second: str) -> bool:
    """Whether a letter was dropped, added, changed or moved."""

    def shortened(word: str) -> set[str]:
        return {word[:k] + word[k + 1 :] for k in range(len(word) + 1)}

    return len(first) <= len(second) + 1 and bool(shortened(first) & shortened(second))


def _flag_codes(column: Column) -> Array:
    if is_words(column):
        values = [_FLAGS.get(str(word).lower(), _NO_FLAG) for word in column.categories]
        return np.array([*values, MISSING], np.int8)[column.codes]
    flag = (column == 1).astype(np.int8)
    flag[(column != 0) & (column != 1)] = _NO_FLAG
    flag[pd.isna(column)] = MISSING
    return flag
