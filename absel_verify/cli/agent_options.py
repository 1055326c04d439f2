"""The options that give a trained agent, shared by the commands that run one."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

_PANEL = "A trained agent"

Agent = Annotated[
    str | None,
    typer.Option(
        metavar="A",
        help="Run this on the simulator: a .zip of Stable-Baselines3, an .onnx file, or "
        "module:function. A .zip runs code when it is loaded.",
        rich_help_panel=_PANEL,
    ),
]
VecNormalize = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The VecNormalize that it was trained with.", rich_help_panel=_PANEL
    ),
]
Names = Annotated[
    str | None,
    typer.Option(
        metavar="A,B|FILE", help="Name the entries of an observation.", rich_help_panel=_PANEL
    ),
]
Trainer = Annotated[
    str | None,
    typer.Option(
        metavar="MODULE:FUNCTION",
        help="Also retrain: function(env) returns an agent for the abstraction.",
        rich_help_panel=_PANEL,
    ),
]
