from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.source import Instance, Settings, Source, load_source
from absel_verify.core.results import UntypedResult


@output.reporting
def command(
    source: Source,
    certificate: Annotated[
        Path,
        typer.Argument(
            metavar="CERTIFICATE", help="A file from check --certificates.", show_default=False
        ),
    ],
    coq: Annotated[bool, typer.Option("--coq", help="Have Coq's kernel check it too.")] = False,
    coq_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="As --coq, and keep what Coq is given.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=0, max=1e6, metavar="SECONDS", help="How long Coq may take.")
    ] = 300,
    max_loss: Annotated[
        str | None,
        typer.Option(metavar="LOSS", help="Refuse unless it shows a loss within this: 0.5 or 5%."),
    ] = None,
    settings: Settings = None,
    instance: Instance = None,
) -> UntypedResult:
    """Check a certificate against a model, in exact arithmetic and without any search."""
    from absel_verify.certificates.recheck import recheck

    model = load_source(source, settings, instance)
    return recheck(
        model, certificate, coq=coq, coq_file=coq_file, timeout=timeout, max_loss=max_loss
    )
