"""PRISM and JANI files. Storm parses them and lists their states, in exact numbers."""

from __future__ import annotations

import contextlib
import functools
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike, read_text
from absel_verify.formats.importers import require
from absel_verify.formats.importers.explicit import (
    ExactFloats,
    ExplicitMDP,
    explicit_model,
    feature_name,
)
from absel_verify.formats.importers.tokens import MAX_TEXT_BYTES
from absel_verify.model.expressions.numbers import Number, tidy
from absel_verify.model.factored_mdp import OBSERVED, Model
from absel_verify.model.spec.builder import CRITERION_KEYS
from absel_verify.model.spec.located import blaming

if TYPE_CHECKING:
    from stormpy import BuilderOptions
    from stormpy.developer.storage import JaniModel, PrismProgram
    from stormpy.models import SparseModel, Valuations

MAX_STATES = 1_000_000

_WANTED = ("reward", "goal", "minimise", "minimize", *CRITERION_KEYS)
_NOT_READ = {
    "CTMC": "a continuous-time Markov chain",
    "CTMDP": "a continuous-time MDP",
    "MA": "a Markov automaton, in continuous time",
    "PTA": "a probabilistic timed automaton, in continuous time",
    "SMG": "a stochastic game",
}


def read_prism(path: PathLike, constants: Mapping[str, object]) -> Model:
    """`constants` define the file's own, and say what is wanted: see docs/importing.md."""
    place = Place(str(path))
    require("stormpy", "'stormpy>=2.0'", place)
    with blaming(place), _storms_errors():
        text = read_text(path, max_bytes=MAX_TEXT_BYTES, errors="replace")
        program = _parsed(text)
        undefined = [constant.name for constant in program.constants if not constant.defined]
        wanted = {k: v for k, v in constants.items() if k in _WANTED and k not in undefined}
        defined = {k: v for k, v in constants.items() if k not in wanted}
        _refuse_too_many(_instantiated(program, undefined, defined), wanted.get("goal"))
        # A program with named observables can be built only once.
        built = _built(_instantiated(_parsed(text), undefined, defined), wanted.get("goal"))
    with blaming(place):
        return _model(built, wanted, place)


@contextlib.contextmanager
def _storms_errors() -> Iterator[None]:
    from stormpy import developer, exceptions

    level = developer.get_log_level()
    developer.set_log_level(developer.LogLevel.OFF)  # it logs to standard output
    try:
        yield
    except (RuntimeError, exceptions.StormError) as error:
        text = re.sub(r"^\w+Exception: | in /\S+?(?=,)", "", " ".join(str(error).split()))
        line = re.search(r"(?:error at|line) (\d+)", text)
        cause = f"Storm cannot read it ({text[:200].rstrip('. ^')})"
        raise InputError(cause, "", Place(line=line and int(line[1]))) from None  # type: ignore[arg-type]
    finally:
        developer.set_log_level(level)


def _parsed(text: str) -> PrismProgram | JaniModel:
    import stormpy

    if "\0" in text:
        raise InputError("the file is not UTF-8 text", "Save it as UTF-8.")
    if text.lstrip().startswith("{"):
        program = stormpy.parse_jani_model_from_string(text)[0]
    else:
        with tempfile.TemporaryDirectory() as folder:
            # Storm reads only a plain file, and trips over other characters even in comments.
            (copy := Path(folder, "model.prism")).write_text(text + "\n", "ascii", "replace")
            program = stormpy.parse_prism_program(copy, prism_compatibility=True, simplify=False)
    try:
        kind = program.model_type.name
    except ValueError:  # stormpy has no name for these two
        kind = "PTA" if re.search(r"^\s*pta\b", text, re.MULTILINE) else "SMG"
    if kind not in ("DTMC", "MDP", "POMDP"):
        cause = f"this is {_NOT_READ.get(kind, 'no model in discrete steps')} ({kind.lower()})"
        raise InputError(cause, "Only an mdp, a pomdp or a dtmc is read.")
    return program


def _instantiated(
    program: PrismProgram | JaniModel, undefined: list[str], values: Mapping[str, object]
) -> PrismProgram | JaniModel:
    import stormpy

    for name in sorted(values.keys() - set(undefined)):
        if any(constant.name == name for constant in program.constants):
            raise InputError(f"the file defines {name}", "Take its value out of the file.")
        raise InputError(f"unknown constant '{name}'", near_name(name, [*undefined, *_WANTED]))
    if missing := [name for name in undefined if name not in values]:
        fix = f"Add {' '.join(f'--set {name}=...' for name in missing)}"
        raise InputError(f"{', '.join(missing)} has no value", fix)
    texts = {k: str(v).lower() if isinstance(v, bool) else v for k, v in values.items()}
    return stormpy.instantiate_constants(program, ",".join(f"{k}={v}" for k, v in texts.items()))[0]


def _options(program: PrismProgram | JaniModel, goal: object) -> BuilderOptions:
    """A goal that is a condition becomes the model's only label of its own."""
    import stormpy

    if goal is not None and not str(goal).isidentifier():
        return stormpy.BuilderOptions(stormpy.parse_property(f"Pmax=? [F {goal}]", program))
    (options := stormpy.BuilderOptions()).set_build_all_labels()
    return options


def _refuse_too_many(program: PrismProgram | JaniModel, goal: object) -> None:
    """Only the builder of floats can be stopped at a limit, so it counts the states first."""
    from stormpy import developer

    limits = developer.ExplicitModelBuilderOptions[float]()
    limits.exploration_state_limit = MAX_STATES + 1
    given = developer.SymbolicModelDescription(program), _options(program, goal), None, limits
    if developer.make_explicit_model_builder[float](*given).build().nr_states > MAX_STATES:
        raise InputError(
            f"it has over the limit of {MAX_STATES:,} states", "Use smaller constants."
        )


def _built(program: PrismProgram | JaniModel, goal: object) -> SparseModel:
    import stormpy

    options = _options(program, goal)
    options.set_build_all_reward_models()
    options.set_build_state_valuations()
    options.set_build_observation_valuations()
    options.set_build_choice_labels()
    options.set_exploration_checks()
    return stormpy.build_model[stormpy.Rational](program, options=options)


@functools.lru_cache(maxsize=2**16)
def _number(text: str) -> Number:
    return tidy(Fraction(text))


def _model(built: SparseModel, wanted: Mapping[str, object], place: Place) -> Model:
    minimise = wanted.get("minimise", wanted.get("minimize", False))
    if not isinstance(minimise, bool):
        raise InputError(f"minimise is {minimise}", "Give true or false.")
    variables, floats = _variables(built.state_valuations), ExactFloats()
    goal, sign = _goal(built, wanted.get("goal"), variables), -1 if minimise else 1
    matrix, start = built.transition_matrix, np.zeros(built.nr_states)
    start[list(built.initial_states)] = 1 / len(built.initial_states)
    firsts = [matrix.get_row_group_start(state) for state in range(built.nr_states)]
    state_of = np.repeat(np.arange(built.nr_states), np.diff([*firsts, matrix.nr_rows]))
    rows, targets, chances = _entries(built, floats)
    settings = {"name": Path(str(place.file)).stem, **{k: wanted.get(k) for k in CRITERION_KEYS}}
    if (name := _reward_name(built, wanted)) is None:
        if start[goal].any():
            raise InputError("it starts in the goal", "Name another goal, or a reward.")
        rewards, paid = goal[targets] * floats(sign), "the chance of reaching the goal"
    else:
        by_row = np.array([floats(sign * amount) for amount in _rewards(built, name, state_of)])
        if minimise and goal.any() and all(settings[key] is None for key in CRITERION_KEYS):
            by_row = _charging_for_failure(by_row, state_of, rows, targets, goal)
        rewards, paid = by_row[rows], f"the reward '{name}'" + " until the goal" * bool(goal.any())
    actions, action_of = _actions(built, state_of)
    moves = state_of[rows], action_of[rows], targets, chances, rewards
    if built.is_partially_observable:
        seen = _variables(built.observation_valuations).keys()
        are_variables = seen <= variables.keys()
        observed = list(map(feature_name, seen)) if are_variables else np.array(built.observations)
        settings["abstractions"] = {OBSERVED: observed}
    model = explicit_model(
        ExplicitMDP(actions, start, goal, *moves, floats), variables, settings, place
    )
    notes = [f"Values are {'the negative of ' * minimise}{paid}."]
    if (count := len(built.initial_states)) > 1:
        notes.append(f"Each of the {count:,} initial states is as likely to start.")
    return model.with_notes(notes)


def _entries(built: SparseModel, floats: ExactFloats) -> tuple[np.ndarray, ...]:
    """By transition: its row, its next state and its chance."""
    matrix, chance_of = built.transition_matrix, functools.cache(lambda text: floats(_number(text)))
    ends, targets, chances = [], [], []
    for row in range(matrix.nr_rows):
        checkpoint()
        for entry in matrix.get_row(row):
            targets.append(entry.column)
            chances.append(chance_of(str(entry.value)))
        ends.append(len(targets))
    rows = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
    return rows, np.array(targets), np.array(chances)


def _variables(valuations: Valuations) -> dict[str, np.ndarray]:
    ordered = sorted(valuations.get_all_variables(), key=lambda variable: variable.name)
    columns = {variable.name: valuations.get_values_states(variable) for variable in ordered}
    return {
        name: np.array(values, int) if isinstance(values[0], int) else np.array(values).astype(str)
        for name, values in columns.items()
    }


def _goal(built: SparseModel, given: object, variables: Mapping[str, np.ndarray]) -> np.ndarray:
    holds, labels = np.zeros(built.nr_states, bool), sorted(built.labeling.get_labels())
    if given is None:
        return holds
    if not str(given).isidentifier():
        own = [label for label in labels if label not in ("init", "deadlock")]
        if len(own) != 1:
            raise InputError("the goal joins several labels", "Define one label for it.")
        given = own[0]
    if given in labels:
        holds[list(built.labeling.get_states(given))] = True
    elif given in variables:
        holds = variables[str(given)] != 0
    else:
        raise InputError(f"there is no label '{given}'", near_name(given, labels))
    if not holds.any():
        raise InputError(f"no state that can be reached is '{given}'", "Name another goal.")
    return holds


def _reward_name(built: SparseModel, wanted: Mapping[str, object]) -> str | None:
    """None where the goal is what pays."""
    names, given = sorted(built.reward_models), wanted.get("reward")
    if given is None and wanted.get("goal") is not None:
        return None
    if len(names) == 1 and (given is None or given is True):
        return names[0]
    if str(given) in names:
        return str(given)
    labels = sorted(built.labeling.get_labels() - {"init", "deadlock"})
    choices = [f"reward={name or 'true'}" for name in names] + [f"goal={name}" for name in labels]
    cause = "it is not said what pays" if given is None else f"there is no reward '{given}'"
    raise InputError(
        cause, f"Add --set with one of: {', '.join(choices[:10]) or 'goal=CONDITION'}."
    )


def _rewards(built: SparseModel, name: str, state_of: np.ndarray) -> list[Number]:
    """For each choice: what its state pays, and what it pays itself."""
    given = built.reward_models[name]
    if given.has_transition_rewards:
        raise InputError(f"the reward '{name}' is paid on transitions", "Pay it on actions.")
    paid: list[Number] = [0] * len(state_of)
    if given.has_state_action_rewards:
        paid = [_number(str(amount)) for amount in given.state_action_rewards]
    if given.has_state_rewards:
        by_state = [_number(str(amount)) for amount in given.state_rewards]
        paid = [own + by_state[state] for own, state in zip(paid, state_of.tolist(), strict=True)]
    return paid


def _charging_for_failure(
    paid: np.ndarray, state_of: np.ndarray, rows: np.ndarray, targets: np.ndarray, goal: np.ndarray
) -> np.ndarray:
    """In PRISM it costs without end never to reach the goal. Here each step in a dead end costs 1
    to that effect. A free loop that could still be left has no such counterpart."""
    count = len(goal)
    back = sparse.csr_array((np.ones(len(rows)), (targets, state_of[rows])), shape=(count, count))
    steps = csgraph.dijkstra(back, indices=np.flatnonzero(goal), unweighted=True, min_only=True)
    paid = np.where(np.isinf(steps)[state_of], -1.0, paid)
    stays, is_free = ~goal, paid == 0
    while stays.any():
        checkpoint()
        is_free &= np.bincount(rows, ~stays[targets], len(paid)) == 0
        if (stays == (stays := stays & (np.bincount(state_of, is_free, count) > 0))).all():
            cause = "a policy can put off the goal for ever at no cost, which would count as best"
            raise InputError(cause, "Give every loop a cost.")
    return paid


def _actions(built: SparseModel, state_of: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A choice is named by its label. Those with the same label in one state are numbered."""
    labels = ["choice"] * len(state_of)
    for label in (
        sorted(built.choice_labeling.get_labels()) if built.is_nondeterministic_model else ()
    ):
        for row in built.choice_labeling.get_choices(label):
            labels[row] = label
    met: Counter[tuple[int, str]] = Counter()
    for row, way in enumerate(zip(state_of.tolist(), labels, strict=True)):
        met[way] += 1
        labels[row] += f" {met[way]}" * (met[way] > 1)
    names, positions = np.unique(labels, return_inverse=True)
    return names.tolist(), positions
