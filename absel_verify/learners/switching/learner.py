"""A learner that switches among candidate abstractions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from absel_verify.core.errors import InputError, Place, TooLarge, near_name
from absel_verify.learners.switching import kernel
from absel_verify.learners.switching.layout import layout_of
from absel_verify.learners.switching.scheme import UPDATES, Scheme, require_whole
from absel_verify.model.expressions.numbers import Value, show
from absel_verify.model.expressions.tree import FALSE, TRUE
from absel_verify.model.factored_mdp import END, Model
from absel_verify.model.spec.selection import Selection, selection_of
from absel_verify.simulation.kernel import FAULT
from absel_verify.simulation.sampler import Sampler

State = Sequence[Value] | Mapping[str, Value]

Label = TypeVar("Label")

DEFAULT_MAX_STEPS = 10_000
_MAX_WINDOWS = 100_000_000
_ENDLESS_DISCOUNT = 0.99
_NODES_A_CALL = 50_000_000  # the compiled loop returns this often, so that Ctrl-C is heard


@dataclass(frozen=True, eq=False)
class Training:
    """`returns` has the mean return of each window of episodes, under the model's discount.

    `cut` episodes reached the step limit. `compiled` is False if the model did not fit in tables.
    """

    returns: np.ndarray
    steps: int
    cut: int
    compiled: bool


class SwitchingLearner:
    """Learns values for each candidate, and which candidate to act on.

    Drive it with `act` and `observe`, or let `train` sample the model. A state is the components'
    values in the model's order, or a mapping from their names.
    """

    def __init__(
        self, model: Model, scheme: Scheme, selection: Selection | None = None, seed: int = 0
    ) -> None:
        require_whole("seed", seed, least=0)
        self.model, self.scheme = model, scheme
        self.selection = selection or selection_of(model)
        _check_fit(model, scheme, self.selection)
        self._layout = layout_of(model, self.selection)
        self._slots = np.zeros(self._layout.slots.count, np.uint32)
        self._values = _aligned_zeros(self._layout.size)
        self._others = np.zeros(len(self.selection.candidates), kernel.OTHER)
        # Kept as arrays of one: compiled code cannot write to a lone record that was unpickled.
        self._minds, self._runs = _new_mind(model, scheme), np.zeros(1, kernel.RUN)
        streams = np.random.SeedSequence(seed).generate_state(2, np.uint64)
        self._mind["random"], self._run["random"] = streams
        self._awaits_outcome = False

    @property
    def candidate(self) -> str | None:
        """The name of the candidate in use, or None if the next `act` picks one."""
        chosen = self._mind["chosen"]
        return None if chosen == kernel.NONE else self.selection.candidates[chosen].name

    def act(self, state: State) -> Value:
        """The action to take, after picking a candidate if this is a switch point."""
        self._look_at(state)
        self._awaits_outcome = True
        return self.model.actions[kernel.choose(*self._parts())]

    def observe(
        self,
        state: State,
        action: Value,
        reward: float,
        next_state: State | None,
        truncated: bool = False,
    ) -> None:
        """Learn from the last `act`. `next_state` is None if the episode ended, and `truncated`
        says that it was cut short at `next_state`."""
        if not self._awaits_outcome or action != self.model.actions[self._mind["action"]]:
            raise InputError(
                f"the action {show(action)} is not the outcome of the last call to act",
                "Call observe once after each act: the updates depend on how it chose.",
            )
        if not math.isfinite(reward):
            raise InputError(f"the reward is {reward}", "It has to be a finite number.")
        if next_state is not None:
            self._look_at(next_state)
        kernel.learn(*self._parts(), float(reward), next_state is None, bool(truncated))
        self._awaits_outcome = False

    def switch_values(self, state: State) -> dict[str, float]:
        """The value of picking each candidate in `state`."""
        names = [candidate.name for candidate in self.selection.candidates]
        return self._row(state, len(names), names)

    def action_values(self, candidate: str, state: State) -> dict[Value, float]:
        """The value of each action in `state`, as the named candidate has learned it."""
        names = [one.name for one in self.selection.candidates]
        if candidate not in names:
            raise InputError(f"'{candidate}' is not a candidate", near_name(candidate, names))
        return self._row(state, names.index(candidate), self.model.actions)

    def train(self, episodes: int, max_steps: int | None = None, window: int = 1) -> Training:
        """Play new episodes of the model. Each is cut at `max_steps`: by default the model's
        horizon, or else 10,000. A later call goes on from what this one learned."""
        max_steps = (self.model.horizon or DEFAULT_MAX_STEPS) if max_steps is None else max_steps
        run = self._run
        for name, given in (("episodes", episodes), ("max_steps", max_steps), ("window", window)):
            require_whole(name, given, least=1)
            run[name] = min(given, 2**62)
        run["episode"] = run["step"] = run["steps"] = run["cut"] = 0
        self._mind["chosen"], self._awaits_outcome = kernel.NONE, False
        if episodes > window * _MAX_WINDOWS:
            cause = f"that would keep over {_MAX_WINDOWS:,} returns"
            raise InputError(cause, "Average them over a larger window.")
        returns = np.zeros(-(-episodes // window))
        if world := self._layout.world():
            self._play_compiled(world, returns)
        else:
            self._play_sampled(returns)
        returns[:-1] /= window
        returns[-1] /= (episodes - 1) % window + 1
        return Training(returns, int(run["steps"]), int(run["cut"]), world is not None)

    def _play_compiled(self, world: kernel.CompiledModel, returns: np.ndarray) -> None:
        self._slots = np.zeros(self._layout.slots.count, np.uint32)
        sight = self._layout.sight
        work = len(world.start) + len(world.step) + len(sight.nodes)
        steps = 1 + _NODES_A_CALL // (work + sight.actions * sight.candidates)
        while self._run["episode"] < self._run["episodes"]:
            self._raise_if(kernel.play(world, *self._parts(), self._run, returns, steps))

    def _play_sampled(self, returns: np.ndarray) -> None:
        run, sampler = self._run, Sampler(self.model)
        rng = np.random.default_rng(kernel.random_bits(run))
        noise, discount = float(self.model.reward_noise), float(self.model.discount)
        try:
            for episode in range(run["episodes"]):
                state = sampler.start(rng.random)
                for step in range(run["max_steps"]):
                    action = self.act(state)
                    reached, paid, ended = sampler.step(state, action, rng.random)
                    reward = float(paid) + noise * rng.standard_normal()
                    cut = not ended and step + 1 == run["max_steps"]
                    self.observe(state, action, reward, None if ended else reached, cut)
                    returns[episode // run["window"]] += discount**step * reward
                    run["steps"] += 1
                    run["cut"] += cut
                    if ended:
                        break
                    state = reached
        except TooLarge as error:
            fix = "Split the rule with locals."
            raise InputError(str(error), fix, Place(self.model.name)) from None

    @property
    def _mind(self) -> np.ndarray:
        return self._minds[0]

    @property
    def _run(self) -> np.ndarray:
        return self._runs[0]

    def _parts(self) -> tuple[kernel.Sight, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self._layout.sight, self._slots, self._values, self._mind, self._others

    def _raise_if(self, fault: int) -> None:
        if fault:
            raise self._layout.slots.faults[fault - FAULT]

    def _look_at(self, state: State) -> None:
        layout, names = self._layout, self.model.components
        if not isinstance(state, Mapping):
            if not hasattr(state, "__len__") or len(state) != len(names):
                fix = f"Give a value for each of the {len(names):,} components, or a dict of them."
                raise InputError(f"{state!r:.80} is not a state", fix)
            state = dict(zip(names, state, strict=True))
        for var, codes in layout.codes.items():
            if var.name not in state:
                raise InputError(f"the state lacks '{var.name}'", "Give its value.")
            if (value := state[var.name]) not in codes:
                raise InputError(f"{var.name} cannot be {value!r}", near_name(value, codes))
            self._slots[layout.slots.of[var]] = codes[value]
        if len(layout.sight.nodes):
            sight = layout.sight
            self._raise_if(kernel.fire(sight.nodes, sight.cells, self._slots, self._run))

    def _row(self, state: State, view: int, labels: Sequence[Label]) -> dict[Label, float]:
        self._look_at(state)
        row = kernel.locate(self._layout.sight, self._slots, view)
        return dict(zip(labels, self._values[row : row + len(labels)].tolist(), strict=True))


def _aligned_zeros(size: int) -> np.ndarray:
    """Zeros that begin on a cache line, so that a row of four actions takes one line, not two."""
    padded = np.zeros(size + 8)
    return padded[-padded.ctypes.data % 64 // 8 :][:size]


def _check_fit(model: Model, scheme: Scheme, selection: Selection) -> None:
    place = Place(model.name)
    one_step = model.step_network[END].expr is TRUE
    if scheme.update == "bandit" and not one_step:
        cause = "the bandit scheme needs episodes of one step (terminal: true)"
        raise InputError(cause, "Use monte-carlo, n-step or q-learning.", place)
    if scheme.shares_exploration and not (scheme.update == "n-step" and selection.always):
        cause = "shares_exploration needs the n-step scheme with a switch at every step"
        raise InputError(cause, "Use n-step, and always=True.", place)
    switches_inside = selection.always or (selection.context and selection.context.expr.reads)
    if scheme.update == "monte-carlo" and switches_inside and not one_step:
        cause = "the monte-carlo scheme picks one candidate an episode"
        fix = 'Use n-step to switch at borders or always, or a constant context such as "0".'
        raise InputError(cause, fix, place)


def _new_mind(model: Model, scheme: Scheme) -> np.ndarray:
    endless = model.discount == 1 and model.terminal.expr is FALSE
    usual_discount = _ENDLESS_DISCOUNT if endless else model.discount
    settings = {
        "update": UPDATES.index(scheme.update),
        "printed": scheme.off_policy == "printed",
        "counts_updates": scheme.counts == "updates",
        "shares": scheme.shares_exploration,
        "skips": scheme.skips_exploration,
        "late": scheme.bootstraps_late,
        "epsilon": scheme.epsilon,
        "switch_epsilon": scheme.switch_epsilon,
        "warm_up": min(scheme.warm_up, 2**62),
        "step": -1 if scheme.step_size is None else scheme.step_size,
        "decay": scheme.decay,
        "switch_step": -1 if scheme.switch_step_size is None else scheme.switch_step_size,
        "switch_decay": scheme.switch_decay,
        "discount": usual_discount if scheme.discount is None else scheme.discount,
        "chosen": kernel.NONE,
    }
    mind = np.zeros(1, kernel.MIND)
    for name, setting in settings.items():
        mind[name] = setting
    return mind
