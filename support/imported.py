"""For tests of importers: a model's exact step, and good files made slightly wrong."""

import re
from collections import Counter

from hypothesis import strategies as st

from absel_verify import InputError, load
from absel_verify.model.expressions.numbers import fraction
from absel_verify.model.expressions.tree import ACTION, next_value
from absel_verify.model.factored_mdp import END, REWARD
from absel_verify.model.inference.variable_elimination import Query


def start_of(model):
    """The probability of each first state."""
    found = Query(model.start_network, [], list(model.state_vars)).distribution()
    return {state: fraction(chance) for state, chance in found.items()}


def step_of(model):
    """A function from a state and an action to the chance of each (next state, reward, end)."""
    wanted = [*map(next_value, model.components), REWARD, END]
    query = Query(model.step_network, [*model.state_vars, ACTION], wanted)

    def step(state, action):
        found = query.distribution(*state, action)
        return {(row[:-2], *row[-2:]): fraction(chance) for row, chance in found.items()}

    return step


def behaviour_of(model):
    """The start, the criterion, and the step of each available action in each reachable state."""
    step, start, steps = step_of(model), start_of(model), {}
    pending, seen = list(start), set(start)
    while pending:
        state = pending.pop()
        for action in model.available_actions(dict(zip(model.state_vars, state, strict=True))):
            steps[state, action] = step(state, action)
            new = {entered for entered, _, ended in steps[state, action] if not ended} - seen
            seen |= new
            pending += new
    return start, (model.criterion, model.discount, model.horizon), steps


def by_features(model, names):
    """A function from a state to the values of these features."""

    def values(state):
        named = dict(zip(model.state_vars, state, strict=True))
        return tuple(model.features[name].value(named) for name in names)

    return values


def going_on(model, name=tuple):
    """`behaviour_of`, with each state under its `name`, and None for any that ends the episode."""
    start, criterion, steps = behaviour_of(model)
    rows = {}
    for (state, action), outcomes in steps.items():
        row = rows[name(state), action] = Counter()
        for (entered, reward, ended), chance in outcomes.items():
            row[None if ended else name(entered), reward] += chance
    return {name(state): chance for state, chance in start.items()}, criterion, rows


@st.composite
def mutated(draw, text, extra=()):
    """`text` with a few tokens dropped, doubled or replaced, and perhaps cut short."""
    tokens = re.findall(r"[\w.'@?-]+|\s+|.", text)
    odd = ["-1", "0", "2", "0.5", "1e999", "9" * 30, "nan", "é", "\0", "\n", *extra]
    places = [k for k, token in enumerate(tokens) if not token.isspace()]
    replacements = st.sampled_from(["", *odd, *sorted({tokens[k] for k in places})])
    for k in draw(st.lists(st.sampled_from(places), min_size=1, max_size=3)):
        tokens[k] = draw(replacements) + draw(st.sampled_from(["", "", f" {tokens[k]}"]))
    return "".join(tokens[: draw(st.sampled_from([None] * 9 + [len(tokens) * 2 // 3]))])


def assert_loads_or_is_refused(path):
    """A file gives a model whose every step is a distribution, or a short message that names it."""
    try:
        start, _, steps = behaviour_of(load(path))
    except InputError as error:
        assert error.place.file == str(path), error
        assert len(str(error)) < 400 + len(str(path)), error
    else:
        assert all(sum(chances.values()) == 1 for chances in [start, *steps.values()])
