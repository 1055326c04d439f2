from __future__ import annotations

from pathlib import Path
from typing import Annotated, TypeVar

import typer

from absel_verify.cli import output
from absel_verify.cli.abstraction_options import Frames
from absel_verify.cli.source import Instance, Settings, Source, State, load_source
from absel_verify.core.errors import InputError
from absel_verify.core.results import Result

T = TypeVar("T")


@output.reporting
def command(
    source: Source,
    certificate: Annotated[
        Path,
        typer.Argument(
            metavar="CERTIFICATE", help="A file from --certificates.", show_default=False
        ),
    ],
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Refuse unless it is about keeping exactly these."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="C,D", help="The same, for keeping all but these.")
    ] = None,
    labels: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="The same, for a table of labels.")
    ] = None,
    frames: Frames = 1,
    expect: Annotated[
        str | None,
        typer.Option(
            metavar="CLAIM",
            help="Refuse unless it shows this: proved, refuted, keep, add_memory or add_feature.",
        ),
    ] = None,
    max_loss: Annotated[
        str | None,
        typer.Option(
            metavar="LOSS",
            help="The limit on the loss that it has to show: 0.5 or 5%.",
        ),
    ] = None,
    coq: Annotated[bool, typer.Option("--coq", help="Have Coq's kernel check it too.")] = False,
    coq_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="As --coq, and keep what Coq is given.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=0, max=1e6, metavar="SECONDS", help="How long Coq may take.")
    ] = 300,
    settings: Settings = None,
    instance: Instance = None,
    state: State = None,
) -> Result:
    """Check a certificate against a model, in exact arithmetic and without any search."""
    from absel_verify.certificates.recheck import recheck

    model = load_source(source, settings, instance, state)
    return recheck(
        model,
        certificate,
        keep=_only(keep),
        drop=_only(drop),
        labels=_only(labels),
        frames=frames,
        expect=expect,
        max_loss=max_loss,
        coq=coq,
        coq_file=coq_file,
        timeout=timeout,
    )


def _only(given: list[T] | None) -> T | None:
    """`check` takes these options several times, and a gate must not drop one in silence."""
    if given and len(given) > 1:
        raise InputError("a certificate is about one abstraction", "Recheck each by itself.")
    return given[0] if given else None
