"""From a simulator to a `Log`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.defaults import DEFAULT_STEPS
from absel_verify.core.files import PathLike
from absel_verify.formats.sources import simulator_of
from absel_verify.logs.data.log import Log, log_of
from absel_verify.logs.data.reading import LogLike as LogLike
from absel_verify.logs.data.reading import read_log as read_log
from absel_verify.logs.data.table import frame_table
from absel_verify.logs.simulate import LoggingPolicy, sample
from absel_verify.model.factored_mdp import Model


def sample_log(
    source: ModelLike,
    steps: int | None,
    seed: int,
    constants: Mapping[str, Any] | None,
    instance: PathLike | None,
    ignore: Sequence[str] = (),
    policy: LoggingPolicy | None = None,
) -> tuple[Log, Model | None]:
    """A log of a simulator, and its model if it is one."""
    simulator = simulator_of(source, constants, instance)
    features, rest = sample(simulator, DEFAULT_STEPS if steps is None else steps, seed, policy)
    # No feature can be named like these, so a component may be called `step`.
    columns = {role: f"`{role}`" for role in rest}
    frame = pd.DataFrame(features | {columns[role]: rest[role] for role in rest}, copy=False)
    model = simulator if isinstance(simulator, Model) else None
    if model:
        name = model.name
    else:
        from absel_verify.formats.importers.environments import name_of

        name = name_of(simulator)
    log = log_of(frame_table(frame, name, ignore), columns, literal=True)
    actions = {label.replace("`", ""): column for label, column in log.actions.items()}
    return replace(log, actions=actions), model
