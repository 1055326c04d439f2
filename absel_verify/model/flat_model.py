"""The model of a transition kernel: one component, `state`, and features of it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from absel_verify.core.errors import NOWHERE, InputError, Place
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    TRUE,
    Const,
    Expr,
    look_up,
    make,
    next_value,
    now,
    table,
)
from absel_verify.model.factored_mdp import Model, component
from absel_verify.model.spec.builder import with_settings
from absel_verify.model.spec.labels import label_values
from absel_verify.model.transition_kernel import (
    NextStateLookup,
    RewardLookup,
    StartLookup,
    TransitionKernel,
)

STATE = "state"


def flat_model(
    kernel: TransitionKernel,
    *,
    actions: Sequence[Value] | None = None,
    features: Mapping[str, Sequence[object] | np.ndarray] | None = None,
    families: Mapping[str, tuple[str, ...]] | None = None,
    episodic: bool = False,
    place: Place = NOWHERE,
    **settings: object,
) -> Model:
    """`features` give a label for each state. `settings` are keys of the model file: `name`,
    `discount`, `horizon`, `reward_noise`, `abstractions`, `selection` and `estimated`."""
    states, state = tuple(range(kernel.n_states)), now(STATE)
    actions = tuple(range(kernel.n_actions) if actions is None else actions)
    start = look_up("start", StartLookup(kernel, actions), draws=True)
    moves = look_up("transitions", NextStateLookup(kernel, actions), state, ACTION, draws=True)
    paid_on = [state, ACTION, *[next_value(STATE)] * kernel.reward_reads_next_state]
    reward = look_up("rewards", RewardLookup(kernel, actions), *paid_on)
    ends = _item(kernel.terminal.astype(int).tolist(), next_value(STATE))
    model = Model(
        name="model",
        actions=actions,
        components={STATE: component(STATE, states, start, moves, place)},
        reward=(Rule(reward, place, numeric=True),),
        terminal=Rule(ends if kernel.terminal.any() else FALSE, place, numeric=True),
        available=Rule(_available(kernel, actions), place, numeric=True),
        episodic=episodic or bool(kernel.terminal.any()),
        families=families or {},
        features={k: _feature(k, labels, kernel, place) for k, labels in (features or {}).items()},
    )
    return with_settings(model, settings, place)


def _item(items: Sequence[Value], index: Expr) -> Expr:
    return make(ops.INDEX, Const(tuple(items)), index)


def _available(kernel: TransitionKernel, actions: Sequence[Value]) -> Expr:
    if kernel.available.all():
        return TRUE
    packed = np.packbits(kernel.available, axis=1)
    rows = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, examples, case = np.unique(rows, return_index=True, return_inverse=True)
    sets = [tuple(itertools.compress(actions, kernel.available[state])) for state in examples]
    tests = [((k,), make(ops.IN, ACTION, Const(members))) for k, members in enumerate(sets)]
    return table([_item(case.tolist(), now(STATE))], tests)


def _feature(
    name: str, labels: Sequence[object] | np.ndarray, kernel: TransitionKernel, place: Place
) -> Rule:
    place = replace(place, part=f"feature {name}")
    if name in (STATE, "action"):
        raise InputError(f"'{name}' is already the {name}", "Rename the feature.", place)
    values = label_values(labels, place)
    if len(values) != kernel.n_states:
        cause = f"there are {len(values):,} labels for {kernel.n_states:,} states"
        raise InputError(cause, "Give one for each state.", place)
    return Rule(_item(values, now(STATE)), place)
