"""What a selection is run on: a source, its candidates, and the rules of an episode."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import gymnasium
import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.core.factories import find_factory
from absel_verify.formats.importers.environments import layers_of, name_of
from absel_verify.formats.importers.sensor_names import Names
from absel_verify.live.agent.sensors import sensors_of
from absel_verify.live.selection.candidates import (
    Asked,
    among_features,
    require_distinct,
    scope_of_layout,
    split_off_functions,
    tiled,
)
from absel_verify.live.selection.learning import LONGEST_EPISODE, Rules
from absel_verify.live.selection.views import Encoder, Observation, Senses, Watcher
from absel_verify.logs.features.observed import EncoderLike
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import TRUE, Expr
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, Model, keeping
from absel_verify.model.spec.abstractions import abstraction_of, scope_of
from absel_verify.model.spec.candidates import candidates_in, framed
from absel_verify.simulation.sampler import Sampler
from absel_verify.simulation.spaces import Feature, Layout, layout_of

FULL_STATE = "the full state"

_USUAL_LIMIT = 1000
_NEGLIGIBLE = 1e-4  # a discounted episode is cut once a reward counts for less
_MAX_ACTIONS = 1000
_STEPS_SAMPLED = 3000

Environment = gymnasium.Env[Observation, Value]


class ModelEnvironment(Environment):
    """A model for candidates that need Python. It shows a dict of its components."""

    def __init__(self, model: Model) -> None:
        self._model, self._sampler = model, Sampler(model)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self._state = self._sampler.start(self.np_random.random)
        return dict(zip(self._model.components, self._state, strict=True)), {}

    def step(self, action: Value) -> tuple[Observation, float, bool, bool, dict]:
        model, rng = self._model, self.np_random
        self._state, reward, ended = self._sampler.step(self._state, action, rng.random)
        noise = rng.normal(0, float(model.reward_noise)) if model.reward_noise else 0
        observation = dict(zip(model.components, self._state, strict=True))
        return observation, float(reward) + noise, ended, False, {}

    def withheld(self, observation: Observation) -> list[bool]:
        offered = self._sampler.available_actions(tuple(observation.values()))
        return [action not in offered for action in self._model.actions]


@dataclass(frozen=True, eq=False)
class Task:
    """`everything` keeps all features, if the observation has any that can be named."""

    name: str
    source: Model | Environment
    actions: Sequence[Value]
    rules: Rules
    criterion: CriterionKind
    senses: Senses
    candidates: Sequence[Abstraction] = ()
    everything: Abstraction | None = None

    def environment(self) -> Environment:
        return ModelEnvironment(self.source) if isinstance(self.source, Model) else self.source

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise error.at(Place(self.name)) from error.__cause__
        except Exception as error:  # a user's environment may raise anything
            if isinstance(self.source, Model):
                raise
            fix = "Check it with gymnasium.utils.env_checker.check_env."
            cause = f"running it raised {type(error).__name__}: {error}"
            raise InputError(cause, fix, Place(self.name)) from error


def task_of(
    source: Model | Environment,
    asked: Asked,
    *,
    leave_one_out: bool,
    encoders: Sequence[EncoderLike],
    frames: int,
    tiles: int,
    names: Names | None,
) -> Task:
    if isinstance(source, Model):
        if names is not None:
            raise InputError("--names is for an environment", "A model's components have names.")
        task, scope = _of_model(source), scope_of(source)
    else:
        needs_features = encoders or not asked or any(isinstance(s, str) for _, s in asked)
        task = _of_environment(source, names, needs_features=bool(needs_features))
        scope = scope_of_layout(task.senses.layout, [a for a in task.actions if np.isscalar(a)])
    layout, place = task.senses.layout, Place(task.name)
    asked, functions = split_off_functions(asked, scope)
    if isinstance(source, Model):
        found = [abstraction_of(source, spec, name, scope) for name, spec in asked]
        found = [replace(one, name=k or one.name) for one, (k, _) in zip(found, asked, strict=True)]
    else:
        found = among_features(asked, layout, scope, place)
    found += candidates_in(scope, place, leave_one_out=leave_one_out)
    encoding = [_encoder(task, one, number) for number, one in enumerate(encoders, 1)]
    found += [keeping(one.outputs, one.name) for one in encoding]
    if not found and isinstance(source, Model):
        found = list(source.abstractions.values())
    require_distinct(found, place)
    task = replace(task, senses=replace(task.senses, encoders=encoding, functions=functions))
    found = framed(found, frames, scope)
    found.append(keeping([feature.name for feature in layout.features], FULL_STATE))
    samples = _sampled(task, found)
    *found, everything = (tiled(one, task.senses, samples, tiles) for one in found)
    return replace(task, candidates=found, everything=everything if layout.features else None)


def _of_model(model: Model) -> Task:
    parts, discount = model.components.values(), float(model.discount)
    layout = Layout(tuple(Feature(part.name, values=part.values) for part in parts))
    limit = model.horizon or _USUAL_LIMIT
    if model.criterion == CriterionKind.DISCOUNTED:
        limit = math.ceil(math.log(_NEGLIGIBLE) / math.log(max(discount, _NEGLIGIBLE)))
    gated = model.available.expr is not TRUE
    rules = Rules(len(model.actions), min(limit, LONGEST_EPISODE), discount, gated)
    senses = Senses(layout, hidden=model.hidden)
    return Task(model.name, model, model.actions, rules, model.criterion, senses)


def _of_environment(env: Environment, names: Names | None, *, needs_features: bool) -> Task:
    place = Place(name := name_of(env))
    if hasattr(env, "num_envs"):
        fix = "Give one of the environments in it, as gymnasium.make does."
        raise InputError("it is a vector environment", fix, place)
    try:
        actions = _actions(env.action_space)
        layout = sensors_of(env, names) if needs_features else _sensors_if_any(env, names)
    except InputError as error:
        raise error.at(place) from None
    timed = (one for one in layers_of(env) if isinstance(one, gymnasium.wrappers.TimeLimit))
    limit = min((one._max_episode_steps for one in timed), default=_USUAL_LIMIT)
    rules = Rules(len(actions), min(limit, LONGEST_EPISODE))
    return Task(name, env, actions, rules, CriterionKind.TOTAL, Senses(layout))


def _sensors_if_any(env: Environment, names: Names | None) -> Layout:
    """Functions of the history can read images and text too."""
    try:
        return sensors_of(env, names)
    except InputError:
        if names is not None:
            raise
        return Layout(())


def _actions(space: gymnasium.Space[Value]) -> Sequence[Value]:
    layout = layout_of(space, "action")
    sizes = [len(feature.values or ()) for feature in layout.features]
    if 0 in sizes:
        fix = "Wrap it so that it offers a few, as gymnasium.wrappers.DiscretizeAction does."
        raise InputError("its actions are continuous, and select learns tables", fix)
    if math.prod(sizes) > _MAX_ACTIONS:
        cause = f"it has {math.prod(sizes):,} actions, over the limit of {_MAX_ACTIONS:,}"
        raise InputError(cause, "Wrap it so that it offers fewer.")
    return layout.items(np.array([*itertools.product(*map(range, sizes))], float))


def _encoder(task: Task, given: EncoderLike, number: int) -> Encoder:
    function = find_factory(given) if isinstance(given, str) else given
    name = given if isinstance(given, str) else getattr(given, "__name__", "")
    encoder = Encoder(name if name and name[0] != "<" else f"encoder_{number}", function)
    with task.running():
        outputs = encoder(task.senses.reader()(task.environment().reset(seed=0)[0]))
    return replace(encoder, outputs=tuple(f"{encoder.name}[{k}]" for k in range(len(outputs))))


def _sampled(task: Task, candidates: Sequence[Abstraction]) -> Mapping[Expr, Sequence[Value]]:
    """What random play makes of each entry that may be real. Its seed is fixed, so that all runs
    have the same tiles."""
    reals = task.senses.reals(candidates)
    entries = (rule for one in candidates for rule in one.entries.values())
    rules = {rule.expr: rule for rule in entries if not reals.isdisjoint(rule.expr.reads)}
    if not rules:
        return {}
    memory = functools.reduce(dict.__or__, (dict(one.memory) for one in candidates))
    watcher = Watcher(task.senses, [Abstraction("", {str(k): r}, memory) for k, r in rules.items()])
    env, rng, seen = task.environment(), np.random.default_rng(0), list[Sequence[Value]]()
    with task.running():
        while len(seen) < _STEPS_SAMPLED:
            seen.append(watcher.start(observation := env.reset(seed=len(seen))[0]))
            for _ in range(task.rules.limit):
                withheld = env.withheld(observation) if isinstance(env, ModelEnvironment) else 0
                action = task.actions[int(np.argmax(rng.random(task.rules.actions) - withheld))]
                observation, reward, ended, cut, _ = env.step(action)
                if ended or cut:
                    break
                seen.append(watcher.step(action, float(reward), observation))
    return dict(zip(rules, zip(*seen, strict=True), strict=True))
