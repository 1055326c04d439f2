"""The options that name abstractions, or say what to do with them, shared among commands."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

Keep = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B",
        help="An abstraction: components, families, patterns or expressions such as prev(x). "
        'Repeat it for more; "" keeps nothing.',
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="C,D", help="An abstraction that keeps all but these.")
]
LeaveOneOut = Annotated[bool, typer.Option("--leave-one-out", help="Drop each component in turn.")]
Labels = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="An abstraction as a CSV table: components, then label."),
]
Frames = Annotated[
    int,
    typer.Option(
        min=1, metavar="K", help="Stack K values of each abstraction, with the actions between."
    ),
]
Policies = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write the policy behind each value here.")
]
Certificates = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write evidence for `recheck` here.")
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Columns of a policy table or a log to leave out."),
]
Workers = Annotated[
    int,
    typer.Option(
        min=1,
        metavar="N",
        help="Share the searches among so many processes. Results do not depend on it.",
        rich_help_panel="Many runs",
    ),
]
