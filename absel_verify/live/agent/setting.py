"""What `cost` and `suggest` share on a simulator: opening the study, and heading the result."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import msgspec
from threadpoolctl import threadpool_limits

from absel_verify.analysis.values.gate import ADVICE_LIMIT, MaxLoss
from absel_verify.core.argument_types import ModelLike
from absel_verify.core.budget import Budget, StoppedBy
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import RunOptions
from absel_verify.formats.importers.sensor_names import Names
from absel_verify.live.agent.comparison import Comparison
from absel_verify.live.agent.results import AgentReturn, Measurement, SimulatorSummary
from absel_verify.live.agent.simulator import Simulator, simulator_from
from absel_verify.live.agent.stand_ins import Blinded, save_stand_in
from absel_verify.live.agent.study import AgentStudy
from absel_verify.simulation.agents import AgentLike, agent_of

_LONGEST_FILE_NAME = 100


class Heading(TypedDict):
    simulator: SimulatorSummary
    agent: AgentReturn
    random_play_return: float
    max_loss: MaxLoss | None
    advice_limit: MaxLoss
    seed: int
    steps: int
    stopped_by: StoppedBy


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The options of both commands. `absel_verify.cost` describes them."""

    agent: AgentLike
    vecnormalize: PathLike | None = None
    names: Names | None = None
    constants: Mapping[str, object] | None = None
    instance: PathLike | None = None
    max_loss: float | str | None = None
    policies: PathLike | None = None
    effort: float | None = None
    timeout: float | None = None
    memory: float = DEFAULT_MEGABYTES
    seed: int = 0
    workers: int | None = 1
    scheduler: str | None = None

    def simulator(self, source: ModelLike) -> Simulator:
        return simulator_from(source, self.constants, self.instance, self.names)

    @contextmanager
    def studying(self, simulator: Simulator) -> Iterator[AgentStudy]:
        """How long a step takes is the simulator's affair, so there is no deadline by default."""
        for name in ("effort", "timeout", "seed"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise InputError(f"{name} is {getattr(self, name)}", "Give 0 or more.")
        if self.policies and os.path.isfile(self.policies):
            raise InputError("it is a file", "Name a folder.", Place(str(self.policies)))
        limit = MaxLoss.parse(self.max_loss) or ADVICE_LIMIT
        budget = Budget(math.inf if self.timeout is None else self.timeout, self.memory)
        agent = agent_of(self.agent, simulator.actions, self.vecnormalize)
        options = RunOptions(self.workers, self.scheduler)
        # The networks are small, and several threads would round differently from one.
        with protecting([self.agent, self.vecnormalize, self.names]), threadpool_limits(1):
            comparison = Comparison(simulator, agent, limit, self.seed, budget, options)
            effort = 1.0 if self.effort is None else self.effort
            endless = self.effort is None and self.timeout is not None
            yield AgentStudy(comparison, self.seed, effort, endless=endless)

    def saved(self, measured: Measurement, player: Blinded, stem: str) -> Measurement:
        if self.policies is None:
            return measured
        plain = re.sub(r"[^\w.+-]+", "_", stem)[-_LONGEST_FILE_NAME:].lstrip(".-")
        save_stand_in(player.stand_in, path := Path(self.policies, f"{plain}.json"))
        return msgspec.structs.replace(measured, policy=str(path))

    def heading(self, study: AgentStudy, *, settled: bool) -> Heading:
        comparison = study.comparison
        simulator, features = comparison.simulator, study.sensors.features
        summary = SimulatorSummary(
            name=simulator.name,
            sensors=study.names(study.everything),
            meanings={f.name: f.aliases[0] for f in features if _is_numbered(f.name, f.aliases)},
            time_limit=simulator.time_limit,
            discount=simulator.discount,
        )
        return Heading(
            simulator=summary,
            agent=comparison.agent_return(),
            random_play_return=comparison.random_play,
            max_loss=MaxLoss.parse(self.max_loss),
            advice_limit=comparison.limit,
            seed=self.seed,
            steps=comparison.steps,
            stopped_by=comparison.budget.stopped_by(settled=settled),
        )


def _is_numbered(name: str, aliases: tuple[str, ...]) -> bool:
    return bool(aliases and re.fullmatch(r"obs_\d+", name))
