"""The questions that can be asked of more than one subject, each passed to the study of its own."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError

if TYPE_CHECKING:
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
    from absel_verify.model.policy import Policy
    from absel_verify.model.spec.candidates import LabelsLike
    from absel_verify.simulation.agents import AgentLike

# By name, so that a question loads only the libraries that its subject needs.
_ANSWERED_BY = {
    ("cost", "a model"): "absel_verify.analysis.cost.command:cost",
    ("cost", "an agent"): "absel_verify.live.agent.cost:cost_of_agent",
    ("suggest", "a model"): "absel_verify.analysis.suggest:suggest",
    ("suggest", "an agent"): "absel_verify.live.agent.suggest:suggest_for_agent",
}


def cost(
    model: ModelLike,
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
) -> CostResult | AgentCostResult:
    """Bound what abstractions lose, with memory and without, and say what would win it back.

    With no abstraction given, the model's own are priced. Each range gets a brief try. The search
    then goes on while the advice, or the gate of `max_loss`, is open and effort is left.

    With `agent`, the loss is measured against that agent on a simulator, and has an interval.

    Args:
        model: Anything that `load` takes or, with `agent`, any Gymnasium environment.
        keep: One abstraction: a list, text such as "row,col", or labels of the states.
        drop: One abstraction that keeps all but these.
        abstractions: Several, named or not, in any form that the model file takes.
        leave_one_out: Drop each component in turn.
        frames: Stack so many values of each abstraction, with the actions between them.
        labels: One file of labels, or several. Each is an abstraction.
        max_loss: The loss that the advice is against: an amount, or a percentage. 5% if None.
        behaviour: The policy table that gives the learner its data. Uniform play if None.
        epsilon: How often that policy takes any available action instead.
        ignore: Columns of `behaviour` to leave out.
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
    model: ModelLike,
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
) -> SuggestResult | AgentSuggestResult:
    """Search the subsets of the components for small abstractions that cost little.

    With `agent`, it searches the sensors of a simulator for few that keep the loss within a limit.

    Args:
        model: Anything that `load` takes or, with `agent`, any Gymnasium environment.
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
    subject = "a model" if arguments["agent"] is None else "an agent"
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
        fix = "Give --agent, or leave it out." if subject == "a model" else "Leave it out."
        raise InputError(f"--{useless[0].replace('_', '-')} does not apply to {subject}", fix)
    return answer(arguments["model"], **given)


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
