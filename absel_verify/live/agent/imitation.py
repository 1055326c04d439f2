"""Fitting stand-ins to recorded steps: what the dropped sensors read, and what the agent did."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor

from absel_verify.live.agent.simulator import Experience
from absel_verify.live.agent.stand_ins import Network, StandIn, Window
from absel_verify.simulation.spaces import Rows

_MOST_LEVELS = 16
_HIDDEN_LAYERS = (128, 128)
_BATCH = 256
# Each rate of learning, and its share of the updates. The low one settles the noise of the high.
_RATES = ((3e-3, 0.7), (3e-4, 0.3))
_MOST_EPOCHS = 100


def constant(window: Window, experience: Experience) -> StandIn:
    """The mean of each dropped sensor, or the commonest value of a discrete one."""
    window = replace(window, frames=1)
    mean = window.hidden.one_hot(experience.observations[:, window.dropped]).mean(axis=0)
    width = window.shown.width + 1
    nothing = np.zeros((width, len(mean)))
    return StandIn("constant", window, Network(np.zeros(width), np.ones(width), nothing, mean))


class Imitator:
    """One regression for both an observer and a student. Each fit goes on from the one before."""

    def __init__(self, window: Window, experience: Experience, seed: int) -> None:
        self._window, self._hidden_width = window, window.hidden.width
        self._inputs, self._targets = self._examples(experience)
        self._centre, self._scale = self._inputs.mean(axis=0), _spread(self._inputs)
        seen = map(np.unique, experience.observations[:, window.dropped].T)
        self._levels = tuple(
            values[: len(values) * (len(values) <= _MOST_LEVELS)] for values in seen
        )
        self._layers = MLPRegressor(
            hidden_layer_sizes=_HIDDEN_LAYERS,
            alpha=1e-3,
            warm_start=True,
            n_iter_no_change=10**9,
            random_state=seed,
        )
        self._fit_linear()

    def add(self, experience: Experience) -> None:
        inputs, targets = self._examples(experience)
        self._inputs = np.vstack([self._inputs, inputs])
        self._targets = np.vstack([self._targets, targets])

    def linear_observer(self) -> StandIn:
        return self._stand_ins(self._linear)[0]

    def unexplained(self) -> float:
        """The share of the dropped sensors' variance that the linear observer misses."""
        targets = self._targets[:, : self._hidden_width]
        missed = targets - self._linear(self._inputs)[:, : self._hidden_width]
        return float(np.mean(np.square(missed / _spread(targets))))

    def fitted(self, updates: int) -> tuple[StandIn, StandIn]:
        """The observer and the student, after about so many steps of gradient descent."""
        if not hasattr(self._layers, "coefs_"):
            # From here on the linear part stays, since the layers learn what it leaves.
            self._fit_linear()
            self._left = _spread(self._targets - self._linear(self._inputs))
        inputs = ((self._inputs - self._centre) / self._scale).astype(np.float32)
        left = ((self._targets - self._linear(self._inputs)) / self._left).astype(np.float32)
        batch = min(_BATCH, len(inputs))
        for rate, share in _RATES:
            epochs = min(max(1, round(share * updates * batch / len(inputs))), _MOST_EPOCHS)
            self._layers.set_params(learning_rate_init=rate, max_iter=epochs, batch_size=batch)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                self._layers.fit(inputs, left)
        *inner, (weights, bias) = zip(self._layers.coefs_, self._layers.intercepts_, strict=True)
        copies = [(w.copy(), b.copy()) for w, b in inner]
        last = weights * self._left, bias * self._left
        return self._stand_ins(replace(self._linear, layers=(*copies, last)))

    def _examples(self, experience: Experience) -> tuple[Rows, Rows]:
        window, (observations, actions, advised, times) = self._window, experience
        hidden = window.hidden.one_hot(observations[:, window.dropped])
        targets = np.hstack([hidden, window.actions.one_hot(advised)])
        return window.inputs_along(observations, actions, times), targets

    def _fit_linear(self) -> None:
        standard = (self._inputs - self._centre) / self._scale
        ridge = Ridge(alpha=1e-7 * len(standard)).fit(standard, self._targets)
        self._linear = Network(self._centre, self._scale, ridge.coef_.T, ridge.intercept_)

    def _stand_ins(self, network: Network) -> tuple[StandIn, StandIn]:
        def giving(outputs: slice) -> Network:
            layers = list(network.layers)
            if layers:
                layers[-1] = layers[-1][0][:, outputs], layers[-1][1][outputs]
            weights, intercept = network.weights[:, outputs], network.intercept[outputs]
            return replace(network, weights=weights, intercept=intercept, layers=tuple(layers))

        split = self._hidden_width
        return (
            StandIn("observer", self._window, giving(slice(split)), self._levels),
            StandIn("student", self._window, giving(slice(split, None))),
        )


def _spread(columns: Rows) -> Rows:
    spread = columns.std(axis=0)
    return np.where(spread > 1e-9 * np.abs(columns).max(axis=0), spread, 1.0)
