"""A file of labels: some components, then `label`. Reading, checking and writing it."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from absel_verify.core.budget import checkpoint
from absel_verify.core.delimited import Row, find_column, read_rows
from absel_verify.core.errors import InputError, Place, near_name, nearest
from absel_verify.core.files import PathLike, write_text
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.expressions.tree import Expr, Kind
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.labels import LABEL, Pattern, by_rows, label_entry
from absel_verify.model.spellings import Spellings, as_text

_WHOLE = re.compile(r"([-+]?(?:0|[1-9]\d{0,17}))(?:\.0*)?", re.ASCII)
_OTHER_TITLE = f"{LABEL}_"  # where a component is called label
_MISSING = ("", "nan", "n/a", "#n/a", "<na>")


def read_labels_file(path: PathLike, model: Model, scope: Scope) -> dict[str, Rule]:
    """The one entry of the abstraction. `_` matches any value, and the first match counts."""
    place = Place(str(path))
    header, rows = read_rows(path, required=[LABEL])
    title = _OTHER_TITLE if _OTHER_TITLE in header and not scope.knows(_OTHER_TITLE) else LABEL
    given = _columns(header, title, rows, scope, place)
    if not given or not rows:
        cause = "it has no rows" if given else "it has no column for a component"
        raise InputError(
            cause, f"Write a header such as {next(iter(scope.named))},{title} and rows.", place
        )
    axes = [model.values_of_expression(expr) or () for _, expr in given.values()]
    spellings, own = list(map(Spellings, axes)), header.index(title)
    labels: dict[Pattern, Value] = {}
    first_line: dict[Pattern, int] = {}
    spelt: dict[str, str] = {}
    for line, cells in rows:
        checkpoint()
        try:
            pattern = tuple(
                ops.ANYTHING if cells[k] == "_" else spelling.value(cells[k], name)
                for (k, (name, _)), spelling in zip(given.items(), spellings, strict=True)
            )
            label = _label(cells[own], spelt)
            if labels.setdefault(pattern, label) != label:
                raise InputError(
                    f"this row contradicts line {first_line[pattern]}",
                    "Remove one, or name each column as its component.",
                )
        except InputError as error:
            raise error.at(Place(str(path), line)) from None
        first_line.setdefault(pattern, line)
    exprs = (expr for _, expr in given.values())
    return label_entry(by_rows(dict(zip(exprs, axes, strict=True)), labels), scope, place)


def _columns(
    header: Sequence[str], title: str, rows: Sequence[Row], scope: Scope, place: Place
) -> dict[int, tuple[str, Expr]]:
    """The components and features, by position. Remarks are passed over: if such a column did
    decide a label, two rows would contradict each other, or it would hold a `_`."""
    given: dict[int, tuple[str, Expr]] = {}
    for k, column in enumerate(header):
        name = None if column == title else find_column(column, scope.named)
        if any(name == other for other, _ in given.values()):
            raise InputError(f"there are two columns '{name}'", "Remove one.", place)
        if name:
            given[k] = name, scope.resolve(name, Kind.NOW)
        elif column != title and (
            nearest(column, scope.named) or any(c[k] == "_" for _, c in rows)
        ):
            cause = f"the column '{column}' is no component"
            raise InputError(cause, near_name(column, scope.named), place)
    return given


def _label(cell: str, spelt: dict[str, str]) -> Value:
    """`spelt` remembers each word's spelling, since a slip would split a cluster in silence."""
    if cell.casefold() in _MISSING:
        raise InputError("the label is missing", "Give every state a label.")
    if whole := _WHOLE.fullmatch(cell):
        return int(whole[1])
    plain = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
    if (first := spelt.setdefault(plain, cell)) != cell:
        raise InputError(
            f"the labels '{first}' and '{cell}' are nearly the same",
            "Spell them alike, or give them clearly different names.",
        )
    return cell


def write_labels_file(
    path: PathLike, model: Model, columns: Sequence[str], rows: Iterable[Sequence[Value]]
) -> None:
    """Each row has the values of `columns`, then a label. All other states get one more label."""
    title = _OTHER_TITLE if LABEL in columns else LABEL
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    rows = list(rows)
    writer.writerows([[*columns, title], *([as_text(cell) for cell in row] for row in rows)])
    if len(rows) < math.prod(len(model.components[name].values) for name in columns):
        writer.writerow([*"_" * len(columns), "unreachable"])
    write_text(path, text.getvalue())
