"""What an abstraction shows of a batch of states, as inputs for a network."""

from __future__ import annotations

import numpy as np

from absel_verify.model.expressions.numbers import numbers_first
from absel_verify.model.expressions.tree import Expr, Var
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.flat.sparse import Array
from absel_verify.simulation.compiled import CompiledSampler

_MOST_INDICATORS = 64


class Encoder:
    """An entry of two values is one input. One of more has an indicator for each value, or for
    each run of values if they are many, and an input that grows with the value."""

    def __init__(self, sampler: CompiledSampler, abstraction: Abstraction) -> None:
        self._sampler, model = sampler, sampler.model
        rules = {r.expr: r for r in abstraction.entries.values() if r.expr.reads}
        column = {var: k for k, var in enumerate(model.state_vars)}
        plain = [expr for expr in rules if isinstance(expr, Var)]
        derived = [expr for expr in rules if not isinstance(expr, Var)]
        self._columns = np.array([column[var] for var in plain], int)
        self._derived = Abstraction("", {str(k): rules[expr] for k, expr in enumerate(derived)})
        known = [model.values_of_expression(expr) for expr in derived]
        self._ranks = [
            {value: k for k, value in enumerate(sorted(values, key=numbers_first))}
            if values
            else None
            for values in known
        ]
        sizes = [len(model.components[var.name].values) for var in plain]
        sizes += [len(values) if values else _MOST_INDICATORS for values in known]
        self._sizes = np.array(sizes, int)
        self._wide = np.flatnonzero(self._sizes > 2)
        self._counts = np.minimum(self._sizes[self._wide], _MOST_INDICATORS)
        self._firsts = len(sizes) + np.cumsum(self._counts) - self._counts
        self._steps = (1 / np.maximum(self._sizes - 1, 1)).astype(np.float32)
        entries: list[Expr] = [*plain, *derived]
        # What each input stands for, so that weights can be carried from one encoder to another.
        self.names = [(expr, -1) for expr in entries]
        self.names += [
            (entries[k], run)
            for k, count in zip(self._wide, self._counts, strict=True)
            for run in range(count)
        ]
        self.centre = np.zeros(len(self.names), np.float32)

    def __call__(self, states: Array) -> Array:
        codes = states[:, self._columns]
        if self._ranks:
            shown = self._sampler.view(self._derived, states).values()
            ranked = [
                np.array([ranks[v] for v in values])[seen] if ranks else seen % _MOST_INDICATORS
                for (seen, values), ranks in zip(shown, self._ranks, strict=True)
            ]
            codes = np.column_stack([codes, *ranked])
        inputs = codes.astype(np.float32)
        if len(self._wide):
            indicators = np.zeros((len(states), self._counts.sum()), np.float32)
            inputs = np.hstack([inputs * self._steps, indicators])
            runs = codes[:, self._wide] * self._counts // self._sizes[self._wide]
            np.put_along_axis(inputs, self._firsts + runs, 1, axis=1)
        inputs -= self.centre
        return inputs

    def sources_in(self, other: Encoder) -> Array:
        """For each input, its position among those of `other`, or -1."""
        position = {name: k for k, name in enumerate(other.names)}
        return np.array([position.get(name, -1) for name in self.names], int)
