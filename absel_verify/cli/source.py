"""The options that name a model, shared by the commands that read one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from absel_verify.cli.log_options import named_columns
from absel_verify.core.errors import InputError

if TYPE_CHECKING:
    from absel_verify.model.factored_mdp import Model

SOURCE_HELP = (
    "A model file (.yaml, .npz, .pomdp, .spudd, .rddl, .prism, .jani), a bundled model's name, "
    "gym:ID, rddl:DOMAIN/N or module:factory."
)
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP, show_default=False)]
SourceOrLog = Annotated[
    str, typer.Argument(metavar="SOURCE", help=f"{SOURCE_HELP} Or a log.", show_default=False)
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Override a constant, or set up a source."),
]
Instance = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The instance of an RDDL domain file.")
]
State = Annotated[
    str | None,
    typer.Option(
        metavar="MODULE:FUNCTION", help="Gives an environment's state, as a dict of components."
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        min=0, metavar="SECONDS", help="Cut the run short. Without --effort, search until then."
    ),
]
Effort = Annotated[
    float | None,
    typer.Option(min=0, metavar="X", help="Scale the counted work: 1 by default, under a minute."),
]
Memory = Annotated[int, typer.Option(min=1, metavar="MB", help="What needs more stays unknown.")]
MaxLoss = Annotated[
    str | None,
    typer.Option(metavar="X[%]", help="Let the exit status follow the loss: at most this passes."),
]


def constants_from(settings: list[str] | None) -> dict[str, Any]:
    from absel_verify.model.spec.yaml_reader import read_yaml

    constants = {}
    for setting in settings or ():
        name, _, text = setting.partition("=")
        if not text.strip():
            raise InputError(f"--set {setting} has no value", "Write --set name=value.")
        constants[name.strip()] = read_yaml(text, f"--set {name}")
    return constants


def subject_named(context: typer.Context) -> Model | str:
    """A model is loaded here, with its options. A log or an agent's simulator stays a name."""
    from absel_verify.questions import subject_of

    given, options = context.params, ("settings", "instance", "state")
    subject = subject_of(given["source"], given.get("agent"), named_columns(context))
    if subject == "a model":
        return load_source(given["source"], *map(given.get, options))  # type: ignore[arg-type]
    if subject == "a log" and any(map(given.get, options)):
        raise InputError("--set, --instance and --state do not apply to a log", "Leave them out.")
    return given["source"]


def load_source(
    source: str, settings: list[str] | None, instance: Path | None, state: str | None = None
) -> Model:
    from absel_verify.formats.sources import load

    return load(source, constants=constants_from(settings), instance=instance, state=state)
