"""Writing a model as a model file that reads back as the same model."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from fractions import Fraction

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.limits import MAX_EXPRESSION_CHARACTERS, MAX_FILE_BYTES
from absel_verify.model.expressions.memory import unguarded
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import (
    FALSE,
    TRUE,
    Const,
    Expr,
    Var,
    items_of,
    lookup_of,
    nodes,
    now,
    tabulated,
)
from absel_verify.model.expressions.writing import ExpressionWriter, rows_of
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.spec.builder import MODEL_FORMAT
from absel_verify.model.spec.labels import LABEL

_MOST_NUMBERS = 300_000  # of a flat model; more do not fit a model file
_LONGEST_LIST = 1_000  # a look-up in a longer one is written as a table
_SAVE_AS_ARRAYS = "Save a flat model as .npz."


def model_text(model: Model) -> str:
    """The model as the text of a model file. Families and constants are spelled out."""
    text = yaml_text(_Writer(model.without_memory).description())
    if len(text.encode()) > MAX_FILE_BYTES:
        cause = f"as a model file it is over the limit of {MAX_FILE_BYTES:,} bytes"
        raise InputError(cause, _SAVE_AS_ARRAYS)
    return text


def expression_text(model: Model, expr: Expr) -> str:
    return _Writer(model).text(expr)


def yaml_text(description: object) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 1_000_000
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(description, stream)
    return stream.getvalue()


def inline(data: Iterable[object]) -> object:
    flowing = CommentedMap(data) if isinstance(data, dict) else CommentedSeq(data)
    flowing.fa.set_flow_style()
    return flowing


def _scalar(item: Value) -> object:
    return str(item) if isinstance(item, Fraction) else item


def _values(values: tuple[Value, ...]) -> object:
    counting = len(values) > 2 and values == tuple(range(len(values)))
    return f"range({len(values)})" if counting else inline(values)


class _Writer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._memories = {
            k: m for one in model.abstractions.values() for k, m in one.memory.items()
        }
        self._names = [*model.components, *model.locals, *model.features]
        self._expressions = ExpressionWriter(self._names, self._memories, {}, model.hidden)

    def description(self) -> dict[str, object]:
        model = self.model
        features = {name: self._feature(rule.expr) for name, rule in model.features.items()}
        self._expressions = ExpressionWriter(
            self._names, self._memories, model.features, model.hidden
        )
        ends = model.episodic or model.terminal.expr is not FALSE
        terms = [self.rule(term.expr) for term in model.reward]
        terminal = True if model.terminal.expr is TRUE else self.rule(model.terminal.expr)
        parts = {
            "format": MODEL_FORMAT,
            "name": model.name,
            "estimated": model.estimated,
            "notes": list(model.notes) or None,
            "actions": _values(model.actions) if model.actions != ("act",) else None,
            "discount": _scalar(model.discount) if model.discount != 1 else None,
            "horizon": model.horizon,
            "components": {name: self._component(name) for name in model.components},
            "features": features or None,
            "locals": {name: self.rule(rule.expr) for name, rule in model.locals.items()} or None,
            "reward": terms[0] if len(terms) == 1 else terms or None,
            "reward_noise": _scalar(model.reward_noise) or None,
            "terminal": (terminal or "0 == 1") if ends else None,
            "available": None if model.available.expr is TRUE else self.rule(model.available.expr),
            "abstractions": {k: self._abstraction(a) for k, a in model.abstractions.items()}
            or None,
            "selection": self._selection() if model.selection else None,
        }
        return {key: part for key, part in parts.items() if part is not None}

    def _component(self, name: str) -> dict[str, object]:
        part = self.model.components[name]
        written = {"values": _values(part.values), "start": self.rule(part.start.expr)}
        if part.next.expr is not now(name):
            written["next"] = self.rule(part.next.expr)
        return written

    def _feature(self, expr: Expr) -> object:
        values = self.model.values_of_expression(expr) or ()
        has_words = any(isinstance(item, str) for item in values)
        return {"values": inline(values), "rule": self.rule(expr)} if has_words else self.rule(expr)

    def _selection(self) -> dict[str, object]:
        selection = self.model.selection
        assert selection is not None

        def named(abstraction: Abstraction) -> object:
            is_declared = self.model.abstractions.get(abstraction.name) is abstraction
            return abstraction.name if is_declared else self._abstraction(abstraction)

        def candidates(positions: Iterable[int]) -> object:
            return inline([named(selection.candidates[k]) for k in positions])

        parts = {
            "candidates": candidates(range(len(selection.candidates))),
            "switch": named(selection.switch),
            "context": selection.context and self.rule(selection.context.expr),
            "offers": {k: candidates(v) for k, v in (selection.offers or {}).items()} or None,
            "always": selection.always or None,
        }
        return {key: part for key, part in parts.items() if part is not None}

    def _abstraction(self, abstraction: Abstraction) -> object:
        shown = {k: self._unguarded(abstraction.entries[k].expr) for k in abstraction.keep}
        if len(shown) == 1 and (labels := self._labels(*next(iter(shown.items())))):
            return labels
        contexts = []
        # Context-specific entries are chains of conditionals that end in the hidden mark.
        while split := [expr for expr in shown.values() if self._may_hide(expr) and expr.op]:
            condition = max(split, key=_chain_length).args[0]
            asks = {k: e.op is ops.IF and e.args[0] is condition for k, e in shown.items()}
            chosen = {k: e.args[1] if asks[k] else e for k, e in shown.items()}
            contexts.append(
                {
                    "when": self.text(self._unguarded(condition)),
                    "keep": self._branch(chosen),
                }
            )
            shown = {k: e.args[2] if asks[k] else e for k, e in shown.items()}
        kept = self._branch(shown)
        return [*contexts, {"keep": kept}] if contexts else kept

    def _unguarded(self, expr: Expr) -> Expr:
        return unguarded(expr, self._memories, self.model.hidden)

    def _may_hide(self, expr: Expr) -> bool:
        is_mark = expr is Const(self.model.hidden)
        return is_mark or (expr.op is ops.IF and any(map(self._may_hide, expr.args[1:])))

    def _branch(self, shown: dict[str, Expr]) -> object:
        exprs = [self._unguarded(e) for e in shown.values() if e is not Const(self.model.hidden)]
        if any(map(self._may_hide, exprs)):
            raise InputError("this context-specific abstraction cannot be written to a file")
        return inline(
            [
                e.name if isinstance(e, Var) and e.name not in self._memories else self.text(e)
                for e in exprs
            ]
        )

    def _labels(self, title: str, expr: Expr) -> dict[str, object] | None:
        if title.rstrip("_") != LABEL or title in self._names or not (found := self._look_up(expr)):
            return None
        given, rows = found
        labels = [inline([*map(self._cell, pattern), rule.value]) for pattern, rule in rows]  # type: ignore[attr-defined]
        return {"given": inline(map(self.text, given)), "labels": labels}

    def _look_up(
        self, expr: Expr
    ) -> tuple[Sequence[Expr], list[tuple[tuple[Value, ...], Expr]]] | None:
        """A look-up in a list as the columns and the rows of a table."""
        if expr.op is not ops.INDEX or (items := items_of(expr.args[0])) is None:
            return None
        if rows := rows_of(index := expr.args[1]):
            return index.args, list(zip(rows.patterns, items, strict=True))
        positions = self.model.values_of_expression(index)
        if positions is None or not all(type(k) is int and 0 <= k < len(items) for k in positions):
            return None
        return [index], [((k,), items[k]) for k in positions]

    def rule(self, expr: Expr) -> object:
        if lookup := lookup_of(expr):
            if lookup.size > _MOST_NUMBERS:
                cause = f"it has over {_MOST_NUMBERS:,} transitions, too many for a model file"
                raise InputError(cause, _SAVE_AS_ARRAYS)
            try:
                return self.rule(tabulated(expr))
            except InputError as error:
                raise InputError(error.cause, _SAVE_AS_ARRAYS) from None
        if isinstance(expr, Const) and type(expr.value) is int:
            return expr.value
        if expr.op is ops.CATEGORICAL and not expr.reads:
            values, chances = (getattr(arg, "value", None) for arg in expr.args)
            if values and chances and len(set(values)) == len(values):
                return inline(dict(zip(map(_scalar, values), map(_scalar, chances), strict=True)))
        is_long = expr.op is ops.INDEX and (
            rows_of(expr.args[1]) or getattr(expr.args[0], "cells", 0) > _LONGEST_LIST
        )
        if is_long and (found := self._look_up(expr)):
            return self._table(*found)
        if expr.op is ops.IF and any(map(rows_of, nodes(expr.args[1:]))):
            condition, then, otherwise = expr.args
            return self._table([condition], [((0,), otherwise), ((ops.ANYTHING,), then)])
        return self.text(expr)

    def _table(
        self, given: Sequence[Expr], rows: list[tuple[tuple[Value, ...], Expr]]
    ) -> dict[str, object]:
        def row(pattern: tuple[Value, ...], rule: Expr) -> object:
            cells = [self._cell(cell) for cell in pattern]
            written = self.rule(rule)
            return [*cells, written] if type(written) is dict else inline([*cells, written])

        return {"given": inline(map(self.text, given)), "table": [row(*pair) for pair in rows]}

    def _cell(self, cell: Value) -> object:
        if cell is ops.ANYTHING:
            return "_"
        return self.text(Const(cell)) if isinstance(cell, tuple) else _scalar(cell)

    def text(self, expr: Expr) -> str:
        written = self._expressions.text(expr)
        if len(written) > MAX_EXPRESSION_CHARACTERS:
            raise InputError("an expression is too long for a model file", _SAVE_AS_ARRAYS)
        return written


def _chain_length(expr: Expr) -> int:
    return 1 + _chain_length(expr.args[2]) if expr.op is ops.IF else 0
