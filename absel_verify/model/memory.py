"""Memory as a transform of the model: each `prev(...)` becomes a component.

All that decides, values or certifies an abstraction then sees an ordinary one.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import replace

from absel_verify.core.errors import InputError, Place
from absel_verify.model.expressions.limits import MAX_STEPS_REMEMBERED
from absel_verify.model.expressions.memory import REWARD, Memories, Memory
from absel_verify.model.expressions.numbers import Value, numbers_first
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import ACTION, Const, Var, local, now, substitute
from absel_verify.model.expressions.value_sets import Ranges
from absel_verify.model.factored_mdp import Abstraction, Model, component


def remembering(model: Model, abstractions: Iterable[Abstraction]) -> Model:
    """`model` with a component for each memory of the abstractions that it lacks.

    The new components reach nothing else, so no value changes, and the summary stays the same.
    """
    new: dict[str, Memory] = {}
    for name, memory in (pair for one in abstractions for pair in one.memory.items()):
        known = model.memory.get(name) or new.setdefault(name, memory)
        if known.source is not memory.source:
            cause = f"'{name}' means two things in these abstractions"
            raise InputError(cause, "Check them one at a time.", Place(model.name))
    if not new:
        return model
    base, reward = model.without_memory, None
    if any(REWARD in memory.source.reads for memory in new.values()):
        model, reward = _with_the_reward_named(model)
    components = dict(model.components)

    def values_of(var: Var) -> Iterable[Value] | None:
        is_component = var is now(var.name)
        return components[var.name].values if is_component else model.values_of(var)

    ranges = Ranges(values_of)
    for name, memory in new.items():
        source = substitute(memory.source, {REWARD: reward}) if reward else memory.source
        place = Place(model.name, part=name)
        values = values_of(source) if isinstance(source, Var) else ranges.of(source).values
        if values is None:
            fix = "Remember its components, or something coarser."
            raise InputError(f"{memory.subject} has too many values to remember", fix, place)
        ordered = values if isinstance(values, tuple) else sorted(values, key=numbers_first)
        own = dict.fromkeys([model.hidden, *ordered])
        components[name] = component(name, own, Const(model.hidden), source, place)
    return replace(model, components=components, memory={**model.memory, **new}, base=base)


def _with_the_reward_named(model: Model) -> tuple[Model, Var]:
    """The reward as a local, so that its memory holds the very draw that was paid."""
    if model.reward_noise:
        cause = "prev(reward) would hide the reward_noise that the agent gets"
        raise InputError(cause, "Draw the noise in the reward's rule.", Place(model.name))
    total = model.step_network[REWARD]
    if isinstance(total.expr, Var) and total.expr is local(total.expr.name):
        return model, total.expr
    name = "reward"
    while name in model.locals or name in model.components:
        name += "_"
    paid = (Rule(local(name), total.place, numeric=True),)
    return replace(model, locals={**model.locals, name: total}, reward=paid), local(name)


def with_frames(
    abstraction: Abstraction,
    frames: int,
    memories: Memories | None = None,
    taken: Container[str] = (),
) -> Abstraction:
    """`abstraction` with its `frames` − 1 earlier values, and the actions between them.

    Share `memories` among the abstractions of one model. `taken` are its components' names.
    """
    if not 1 <= frames <= MAX_STEPS_REMEMBERED or frames != int(frames):
        fix = f"Give a whole number from 1 to {MAX_STEPS_REMEMBERED}."
        raise InputError(f"the number of frames is {frames}", fix)
    if frames == 1:
        return abstraction
    memories = Memories() if memories is None else memories
    memories.update(abstraction.memory)
    entries = dict(abstraction.entries)
    # An entry that a context may hide is not the component whose name it has.
    shown = {
        label if label not in taken or rule.expr is now(label) else f"{label} if kept": rule.expr
        for label, rule in abstraction.entries.items()
        if not isinstance(rule.expr, Const)
    }
    for steps in range(1, int(frames)):
        for subject, expr in (*shown.items(), ("action", ACTION)):
            var = memories.earlier(expr, subject, steps, taken)
            entries[var.name] = Rule(var)
    return Abstraction(abstraction.name, entries, memories.behind(r.expr for r in entries.values()))
