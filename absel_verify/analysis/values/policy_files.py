"""Writing the policies behind reported values, in the CSV that `evaluate` reads."""

from __future__ import annotations

import csv
import io
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from absel_verify.analysis.values.found_policy import FoundPolicy
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, write_text
from absel_verify.model.expressions.limits import MAX_LABELLED_STATES
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.policy_columns import (
    ACTION,
    PROBABILITY,
    TIME,
    file_stem,
    free_title,
    labels_beside,
)
from absel_verify.model.spec.labels import LABEL
from absel_verify.model.spec.labels_file import write_labels_file
from absel_verify.model.spellings import as_text

_POLICY_HEADER = re.compile(rb"^(?!(.*,)?reward,)(.*,)?action(,probability_*)?\r?$")
_LONGEST_HEADER = 1_000_000


def write_policies(
    model: Model, found: Sequence[tuple[Abstraction, FoundPolicy | None]], folder: PathLike
) -> list[str | None]:
    """Each abstraction's path, or None where it has no policy."""
    make_folder(folder)
    paths: list[str | None] = []
    taken: set[str] = set()
    for abstraction, policy in found:
        if policy is None:
            paths.append(None)
            continue
        stems = (file_stem(abstraction.name) + f"-{k}" * (k > 1) for k in itertools.count(1))
        stem = next(
            stem
            for stem in stems
            if stem.casefold() not in taken and _is_free(Path(folder, f"{stem}.csv"))
        )
        taken.add(stem.casefold())
        path = Path(folder, f"{stem}.csv")
        write_text(path, _text(model, abstraction, policy))
        _write_labels(model, abstraction, path)
        paths.append(str(path))
    return paths


def _is_free(path: Path) -> bool:
    """Only a policy table is written over, and never a log or a file of labels."""
    if not path.exists():
        return True
    try:
        with path.open("rb") as stream:
            return bool(_POLICY_HEADER.search(stream.readline(_LONGEST_HEADER)))
    except OSError:
        return False


def make_folder(folder: PathLike) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = f"cannot make the folder ({error.strerror})"
        raise InputError(cause, "Check the path.", Place(str(folder))) from None


def _text(model: Model, abstraction: Abstraction, policy: FoundPolicy) -> str:
    """An entry that the policy does not read has `_` throughout."""
    position = {rule.expr: k for k, rule in enumerate(policy.seen.entries.values())}
    shown = [position.get(abstraction.entries[title].expr) for title in abstraction.keep]
    rows = list(policy.rows(model.horizon or 0))
    timed = any(step is not None for _, step, _, _ in rows)
    randomises = PROBABILITY in abstraction.keep or any(chance != 1 for *_, chance in rows)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    extra = [
        *[free_title(TIME, model)] * timed,
        ACTION,
        *[free_title(PROBABILITY, model)] * randomises,
    ]
    writer.writerow([*map(as_text, abstraction.keep), *extra])
    for view, step, action, chance in rows:
        cells = ["_" if k is None else as_text(view[k]) for k in shown]
        cells += ["_" if step is None else str(step)] * timed
        writer.writerow([*cells, as_text(model.actions[action]), *[repr(chance)] * randomises])
    return text.getvalue()


def _write_labels(model: Model, abstraction: Abstraction, policy: Path) -> None:
    """A column of labels means nothing by itself, so its definition goes beside the table."""
    title = free_title(LABEL, model)
    if (rule := abstraction.entries.get(title)) is None:
        return
    reads = sorted(rule.expr.reads)
    axes = [model.components[var.name].values for var in reads]
    if reads and math.prod(map(len, axes)) <= MAX_LABELLED_STATES:
        rows = (
            (*state, rule.value(dict(zip(reads, state, strict=True))))
            for state in itertools.product(*axes)
        )
        write_labels_file(labels_beside(policy), model, [var.name for var in reads], rows)
