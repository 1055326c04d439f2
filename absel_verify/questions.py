"""The questions that can be asked of more than one subject, each passed to the study of its own."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError
from absel_verify.formats.sources import is_log, is_simulator

if TYPE_CHECKING:
    from absel_verify.analysis.classify import ClassifyResult
    from absel_verify.analysis.cost.results import CostResult
    from absel_verify.analysis.results import SuggestResult
    from absel_verify.core.argument_types import (
        AbstractionLike,
        AbstractionsLike,
        ModelLike,
        PolicyLike,
    )
    from absel_verify.core.files import PathLike
    from absel_verify.formats.importers.sensor_names import Names
    from absel_verify.live.agent.results import AgentCostResult, AgentSuggestResult
    from absel_verify.live.agent.retraining import Trainer
    from absel_verify.live.agent.stand_ins import SensorPolicy
    from absel_verify.logs.data.reading import LogLike
    from absel_verify.logs.study.results import LogClassifyResult, LogCostResult, LogSuggestResult
    from absel_verify.model.policy import Policy
    from absel_verify.model.spec.candidates import LabelsLike
    from absel_verify.simulation.agents import AgentLike

# By name, so that a question loads only the libraries that its subject needs.
_ANSWERED_BY = {
    ("classify", "a model"): "absel_verify.analysis.classify:classify",
    ("classify", "a log"): "absel_verify.logs.study.features:classify_log",
    ("cost", "a model"): "absel_verify.analysis.cost.command:cost",
    ("cost", "an agent"): "absel_verify.live.agent.cost:cost_of_agent",
    ("cost", "a log"): "absel_verify.logs.study.cost:cost_of_log",
    ("suggest", "a model"): "absel_verify.analysis.suggest:suggest",
    ("suggest", "an agent"): "absel_verify.live.agent.suggest:suggest_for_agent",
    ("suggest", "a log"): "absel_verify.logs.study.features:suggest_for_log",
}
_OF_LOGS = ("columns", "discount", "horizon", "ignore", "tolerance", "untried")


def classify(
    model: ModelLike | LogLike,
    keep: AbstractionLike | None = None,
    *,
    effort: float | None = None,
    timeout: float | None = None,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
    tolerance: float | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
) -> ClassifyResult | LogClassifyResult:
    """Say of each component whether it is relevant, redundant, empty or constant, or noise.

    On a log the types are statistical, and a feature is undecided where the log cannot tell.

    Args:
        model: Anything that `load` takes, or a log as `audit` takes it.
        keep: The components of a model that the types are relative to. By default, all that reach
            the reward or the end of the episode.
        effort: Scales the work that is done. A type that it does not settle is marked so.
        timeout: Seconds after which the run is cut short.
        memory: Megabytes, likewise.
        seed: The seed of everything random.
        tolerance: The share of variance to rule out before a log's feature is dropped; 0.1 if None.
        columns: The column of each role in a log, such as "episode", that is named otherwise.
        ignore: Columns of a log that are not features.

    Returns:
        The types. `result["name"]` gives that of one component.

    Raises:
        InputError: If the model cannot be read, or `keep` holds anything but components.

    Example:
        >>> classify("figure-1")["x3"].relevance == "empty"
        True
    """
    return _ask(classify, locals())


def cost(
    model: ModelLike | LogLike,
    keep: AbstractionLike | None = None,
    *,
    drop: AbstractionLike | None = None,
    abstractions: AbstractionsLike | None = None,
    leave_one_out: bool = False,
    frames: int = 1,
    labels: LabelsLike | None = None,
    max_loss: float | str | None = None,
    behaviour: PolicyLike | None = None,
    epsilon: float | str = 0,
    ignore: str | Sequence[str] = (),
    policies: PathLike | None = None,
    certificates: PathLike | None = None,
    effort: float | None = None,
    timeout: float | None = None,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
    workers: int | None = 1,
    scheduler: str | None = None,
    agent: AgentLike | None = None,
    vecnormalize: PathLike | None = None,
    names: Names | None = None,
    constants: Mapping[str, object] | None = None,
    instance: PathLike | None = None,
    trainer: Trainer | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    untried: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> CostResult | AgentCostResult | LogCostResult:
    """Bound what abstractions lose, with memory and without, and say what would win it back.

    With no abstraction given, the model's own are priced. Each range gets a brief try. The search
    then goes on while the advice, or the gate of `max_loss`, is open and effort is left.

    With `agent`, the loss is measured against that agent on a simulator, and has an interval.
    So it has on a log of discrete features, where it is against the best use of them all.

    Args:
        model: Anything that `load` takes, a log or, with `agent`, any Gymnasium environment.
        keep: One abstraction: a list, text such as "row,col", or labels of the states.
        drop: One abstraction that keeps all but these.
        abstractions: Several, named or not, in any form that the model file takes.
        leave_one_out: Drop each component in turn.
        frames: Stack so many values of each abstraction, with the actions between them.
        labels: One file of labels, or several. Each is an abstraction.
        max_loss: The loss that the advice is against: an amount, or a percentage. 5% if None.
        behaviour: The policy table that gives the learner its data. Uniform play if None.
        epsilon: How often that policy takes any available action instead.
        ignore: Columns of `behaviour`, or of a log, to leave out.
        policies: A folder to write each memoryless policy's table to.
        certificates: A folder to write the evidence of verdicts and values to.
        effort: Scales the counted work, which is 1 by default and takes under a minute.
        timeout: Seconds that cut the run short. Without `effort`, it searches until then.
        memory: Megabytes. What needs more stays unknown.
        seed: The seed of everything random.
        workers: Processes to share the searches among; None for one on each core.
        scheduler: The address of a Dask scheduler to use instead.
        agent: A trained agent: a .zip of Stable-Baselines3, an .onnx file, "module:function",
            a function, or an object with `predict`.
        vecnormalize: The file of the `VecNormalize` that the agent was trained with.
        names: Names for the simulator's sensors: a list, text with commas, or a file.
        constants: The arguments of the simulator that the agent runs on.
        instance: Its instance, if it is an RDDL domain file.
        trainer: `function(env)`, or its name, which returns an agent trained on the abstraction.
        discount: The discount of a log's rewards.
        horizon: The steps that a log's return adds up. Without either, the log's time limit.
        untried: Whether an action that a log never takes in a state is "available" there, and
            counts at its worst, or "unavailable". If None, only random play shows the latter.
        columns: The column of each role in a log, such as "episode", that is named otherwise.

    Returns:
        For each abstraction, its ranges, what a learner gets, remedies and advice.

    Raises:
        InputError: The model, an abstraction or an option cannot be read.

    Example:
        >>> cost("two-arm-bandit", ["x2"])["x2"].advice == "add_feature"
        True
    """
    return _ask(cost, locals())


def suggest(
    model: ModelLike | LogLike,
    *,
    abstractions: AbstractionsLike | None = None,
    effort: float | None = None,
    timeout: float | None = None,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
    labels: LabelsLike | None = None,
    frames: int = 1,
    workers: int | None = 1,
    scheduler: str | None = None,
    labels_out: PathLike | None = None,
    force: bool = False,
    agent: AgentLike | None = None,
    vecnormalize: PathLike | None = None,
    names: Names | None = None,
    constants: Mapping[str, object] | None = None,
    instance: PathLike | None = None,
    max_loss: float | str | None = None,
    leave_one_out: bool = False,
    policies: PathLike | None = None,
    tolerance: float | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
) -> SuggestResult | AgentSuggestResult | LogSuggestResult:
    """Search the subsets of the components for small abstractions that cost little.

    With `agent`, it searches the sensors of a simulator for few that keep the loss within a limit.
    On a log, it finds a sufficient set of features in one half, and audits it on the other.

    Args:
        model: Anything that `load` takes, a log or, with `agent`, any Gymnasium environment.
        abstractions: Your own candidates. They join in, and are refined if refuted.
        effort: Scales the counted work, which is 1 by default and takes under a minute.
        timeout: Seconds that cut the run short. Without `effort`, it searches until then.
        memory: Megabytes. What needs more stays unknown.
        seed: The seed of everything random.
        labels: More candidates, as one file of labels or several.
        frames: Stack so many values of each of your candidates, with the actions between them.
        workers: Processes to share the searches among; None for one on each core.
        scheduler: The address of a Dask scheduler to use instead.
        labels_out: A file to write the coarsest bisimulation to, as labels.
        force: Let `labels_out` replace a file that exists.
        agent: A trained agent: a .zip of Stable-Baselines3, an .onnx file, "module:function",
            a function, or an object with `predict`.
        vecnormalize: The file of the `VecNormalize` that the agent was trained with.
        names: Names for the simulator's sensors: a list, text with commas, or a file.
        constants: The arguments of the simulator that the agent runs on.
        instance: Its instance, if it is an RDDL domain file.
        max_loss: The limit on the agent's loss: an amount, or a percentage. 5% if None.
        leave_one_out: Also rank the agent's sensors by what each one's absence loses.
        policies: A folder to write the policies for the suggested sensors to.
        tolerance: The share of variance to rule out before a log's feature is dropped; 0.1 if None.
        columns: The column of each role in a log, such as "episode", that is named otherwise.
        ignore: Columns of a log that are not features.

    Returns:
        The smallest abstractions of each kind, the Pareto front, and the coarsest bisimulation.

    Raises:
        InputError: The model, a candidate or an option cannot be read.

    Example:
        >>> suggest("mars-rover").lossless.keep
        ('row', 'col', 'ditch_0')
    """
    return _ask(suggest, locals())


def _ask(question: Callable[..., object], arguments: Mapping[str, object]) -> Any:
    """Pass on the arguments that were given. One that the subject has no use for is refused."""
    subject = subject_of(arguments["model"], arguments.get("agent"), arguments["columns"])
    answer = pkgutil.resolve_name(_ANSWERED_BY[question.__name__, subject])
    _, *options = inspect.signature(question).parameters.values()
    given = {
        option.name: value
        for option in options
        if type(value := arguments[option.name]) is not type(option.default)
        or value != option.default
    }
    taken = inspect.signature(answer).parameters.keys()
    if subject == "an agent":
        from absel_verify.live.agent.setting import Setting

        shared = {k: given.pop(k) for k in inspect.signature(Setting).parameters if k in given}
        given["setting"] = Setting(**shared)  # type: ignore[arg-type]
    if useless := sorted(given.keys() - taken):
        name = next(iter(given["columns"])) if useless[0] == "columns" else useless[0]  # type: ignore[call-overload]
        needs_agent = subject == "a model" and useless[0] not in _OF_LOGS
        fix = "Give --agent, or leave it out." if needs_agent else "Leave it out."
        raise InputError(f"--{name.replace('_', '-')} does not apply to {subject}", fix)
    return answer(arguments["model"], **given)


def subject_of(source: object, agent: object, columns: object) -> str:
    """A pipe or a file of any name is a log too, if its columns are named."""
    if is_log(source) or (columns and not is_simulator(source)):
        return "a log"
    return "a model" if agent is None else "an agent"


def load_policy(
    path: PathLike,
    *,
    ignore: str | Iterable[str] = (),
    agent: AgentLike | None = None,
    vecnormalize: PathLike | None = None,
) -> Policy | SensorPolicy:
    """Read a policy, such as one that `policies=folder` wrote, to act on it.

    Args:
        path: A CSV table, or the JSON file of a policy that was found for a trained agent.
        ignore: Columns of a table to leave out, such as remarks.
        agent: The trained agent, if the policy asks it for actions.
        vecnormalize: The file of the `VecNormalize` that the agent was trained with.

    Returns:
        A policy whose `act(observation, rng)` takes a dict of the kept features. One for a
        trained agent has a `reset()`, to call before each episode.

    Raises:
        InputError: The file is no policy, or it needs an agent.

    Example:
        >>> import tempfile
        >>> from absel_verify import check
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     [result] = check("two-arm-bandit", "x1", policies=folder).abstractions
        ...     policy = load_policy(result.policy)
        >>> policy.act({"x1": 1})
        'a2'
    """
    if Path(path).suffix.lower() == ".json":
        from absel_verify.live.agent.stand_ins import load_stand_in

        return load_stand_in(path, agent, vecnormalize)
    from absel_verify.model.policy import load_policy as load_table

    return load_table(path, ignore=ignore)
