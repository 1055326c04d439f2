"""The options that say how to read or make a log, shared by the commands that take one."""

from __future__ import annotations

from typing import Annotated

import typer

from absel_verify.core.defaults import DEFAULT_BINS, ROLES

LOG_FORMATS = "A CSV, TSV, Parquet, JSON, .npz or .hdf5 log, a folder, or minari:ID."

_PANEL = "Columns"
Action = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Its column, several as a0,a1, or none.", rich_help_panel=_PANEL
    ),
]
Reward = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Its column, or none.", rich_help_panel=_PANEL)
]
Role = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Its column if named otherwise, or none.", rich_help_panel=_PANEL
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Columns that are not features.", rich_help_panel=_PANEL),
]
Tolerance = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="On a log, the effect to rule out before a feature goes; 0.1 by default.",
    ),
]
PolicyFunction = Annotated[
    str | None,
    typer.Option(
        metavar="MODULE:FUNCTION",
        help="Run a simulator under function(observation, rng), in place of random actions.",
    ),
]
Bins = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help=f"Cut real-valued features into this many ranges; {DEFAULT_BINS} unless told.",
    ),
]


def named_columns(context: typer.Context) -> dict[str, str]:
    return {role: context.params[role] for role in ROLES if context.params[role] is not None}


def ignored_columns(ignore: list[str] | None) -> list[str]:
    return [name.strip() for names in ignore or () for name in names.split(",") if name.strip()]
