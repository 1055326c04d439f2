"""A small neural network for least squares on targets that drift, and its inputs.

scikit-learn's `MLPRegressor` has no linear part and no loss on some outputs only. In its place, the
search of `benchmarks.estimates` is up to 80% slower, and clearly worse on some domains.
"""

from __future__ import annotations

import numpy as np

from absel_verify.model.expressions.numbers import numbers_first
from absel_verify.model.expressions.tree import Expr, Var
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.flat.sparse import Array
from absel_verify.simulation.compiled import CompiledSampler

_HIDDEN = 64
_BATCH = 128
_MOMENTUM, _SQUARES_DECAY = 0.9, 0.99
_SCALE_DECAY = 0.8
_MOST_INDICATORS = 64


class Encoder:
    """What an abstraction shows of a batch of states, as inputs.

    An entry of two values is one input. One of more has an indicator for each value, or for each
    run of values if they are many, and an input that grows with the value.
    """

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


class Regressor:
    """A linear map plus two hidden layers, trained by Adam.

    The linear part fits a sum over components at once, and the layers add what is not one.
    Outputs are rescaled as the targets move (van Hasselt and others' PopArt), so that nothing
    depends on the units of reward.
    """

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        def random(rows: int) -> Array:
            return rng.normal(0, (2 / max(rows, 1)) ** 0.5, (rows, _HIDDEN))

        self._set(
            [
                random(inputs),
                np.zeros((inputs, outputs)),
                np.zeros(_HIDDEN),
                random(_HIDDEN),
                np.zeros(_HIDDEN),
                np.zeros((_HIDDEN, outputs)),
                np.zeros(outputs),
            ]
        )
        self.offset, self.scale = 0.0, 0.0

    def _set(self, parts: list[Array]) -> None:
        self._shapes = [part.shape for part in parts]
        self._weights = np.concatenate([part.ravel() for part in parts]).astype(np.float32)
        self._parts = self._split(self._weights)
        self._mean, self._square = np.zeros_like(self._weights), np.zeros_like(self._weights)
        self._updates = 0

    def _split(self, weights: Array) -> list[Array]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])[:-1]
        return [p.reshape(s) for p, s in zip(np.split(weights, ends), self._shapes, strict=True)]

    def copy(self, sources: Array | None = None) -> Regressor:
        """A copy whose input k is this one's input `sources[k]`, or a new one where that is -1."""
        parts = list(self._parts)
        if sources is not None:
            parts[:2] = [part[sources] * (sources >= 0)[:, None] for part in parts[:2]]
        twin = object.__new__(Regressor)
        twin._set(parts)
        twin.offset, twin.scale = self.offset, self.scale
        return twin

    def _layers(self, inputs: Array) -> tuple[Array, Array, Array]:
        entry, linear, first_bias, middle, second_bias, last, bias = self._parts
        first = inputs @ entry
        first += first_bias
        second = np.maximum(first, 0, out=first) @ middle
        second += second_bias
        return first, second, np.maximum(second, 0, out=second) @ last + inputs @ linear + bias

    def scaled(self, inputs: Array) -> Array:
        """The outputs in units of the targets' spread."""
        return self._layers(inputs)[2]

    def __call__(self, inputs: Array) -> Array:
        return self.offset + self.scale * self.scaled(inputs).astype(float)

    def fit(
        self,
        inputs: Array,
        targets: Array,
        rate: float,
        rng: np.random.Generator,
        known: Array | None = None,
    ) -> None:
        """One pass. With `known`, only differences between a row's known outputs count."""
        self._rescale(targets if known is None else targets[known])
        if not self.scale:
            return
        wanted = ((targets - self.offset) / self.scale).astype(np.float32)
        for rows in np.array_split(rng.permutation(len(inputs)), max(1, len(inputs) // _BATCH)):
            first, second, outputs = self._layers(batch := inputs[rows])
            errors = outputs - wanted[rows]
            if known is not None:
                mask = known[rows].astype(np.float32)
                errors *= mask
                errors -= mask * (errors.sum(1) / mask.sum(1))[:, None]
            at_second = (errors @ self._parts[5].T) * (second > 0)
            at_first = (at_second @ self._parts[3].T) * (first > 0)
            gradients = [
                batch.T @ at_first,
                batch.T @ errors,
                at_first.sum(0),
                first.T @ at_second,
                at_second.sum(0),
                second.T @ errors,
                errors.sum(0),
            ]
            self._step(np.concatenate([part.ravel() for part in gradients]), rate)

    def _step(self, gradient: Array, rate: float) -> None:
        self._updates += 1
        # The floor keeps idle weights out of the slow subnormal numbers.
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean) + 1e-20
        self._square += (1 - _SQUARES_DECAY) * (gradient**2 - self._square) + 1e-20
        unbiased = (1 - _SQUARES_DECAY**self._updates) ** 0.5 / (1 - _MOMENTUM**self._updates)
        self._weights -= rate * unbiased * self._mean / (np.sqrt(self._square) + 1e-3)

    def _rescale(self, targets: Array) -> None:
        offset, scale = float(targets.mean()), float(targets.std())
        if scale <= 1e-9 * abs(offset):
            scale = 0.0  # only rounding
        if self.scale:
            scale = _SCALE_DECAY * self.scale + (1 - _SCALE_DECAY) * scale
            offset = _SCALE_DECAY * self.offset + (1 - _SCALE_DECAY) * offset
            _, linear, *_, last, bias = self._parts
            for part in (linear, last, bias):
                part *= self.scale / scale
            bias += (self.offset - offset) / scale
        self.offset, self.scale = offset, scale
