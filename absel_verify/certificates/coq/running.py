"""Running Coq on an exported file, against proofs that are built afresh from their sources."""

from __future__ import annotations

import functools
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from absel_verify.certificates.format import Refused, require
from absel_verify.core.files import shipped_folder
from absel_verify.core.progress import announce

_COMPILERS = (("coqc",), ("rocq", "compile"))
_IMPORTS = re.compile(r"^From AbselVerify Require (?:Import|Export) ([\w ]+)\.$", re.MULTILINE)
_NO_ASSUMPTIONS = "Closed under the global context"
_CHECK_FAILED = 'The term "eq_refl" has type "true = true"'
_INSTALL = "Install Coq 8.16, for example with `apt-get install coq`"
_SECONDS_TO_BUILD = 300


class NotRun(Exception):
    """Coq gave no answer. The message says why, and what to do."""


def find_coq() -> tuple[str, ...]:
    """The command that compiles a file. Coq is called Rocq from version 9 on."""
    for name, *arguments in _COMPILERS:
        if program := shutil.which(name):
            return (program, *arguments)
    raise NotRun(f"neither coqc nor rocq is on the PATH. {_INSTALL}")


def run_coq(source: str, seconds: float) -> subprocess.CompletedProcess[str]:
    """Compiles `source`, after all that it imports from proofs/."""
    compiler = find_coq()
    library = Path(_library(compiler).name)
    _build_imports(compiler, library, source)
    announce("checking in Coq")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "Verdict.v").write_text(source, encoding="ascii")
        return _compile(compiler, library, Path(folder) / "Verdict.v", seconds)


def check_in_coq(source: str, seconds: float) -> None:
    """Returns only if the kernel accepts `source`, with no assumption."""
    run = run_coq(source, seconds)
    if _CHECK_FAILED in " ".join(run.stderr.split()):
        raise Refused("the checker in Coq answers no")
    if run.returncode:
        raise NotRun(f"Coq stopped ({_complaint(run)}). Try a smaller model, with --set")
    assumes_nothing = set(run.stdout.strip().splitlines()) == {_NO_ASSUMPTIONS}
    require(assumes_nothing, "the proof in Coq rests on an assumption")


@functools.cache
def _library(compiler: tuple[str, ...]) -> tempfile.TemporaryDirectory[str]:
    """Kept only while this process runs, so that no compiled file from elsewhere is trusted."""
    return tempfile.TemporaryDirectory()


def _build_imports(compiler: Sequence[str], library: Path, source: str) -> None:
    for name in " ".join(_IMPORTS.findall(source)).split():
        file = library / f"{name}.v"
        if file.with_suffix(".vo").exists():
            continue
        try:
            shutil.copyfile(shipped_folder("proofs") / file.name, file)
        except OSError:
            raise NotRun(f"proofs/{file.name} is missing. Install absel-verify again") from None
        _build_imports(compiler, library, file.read_text(encoding="utf-8"))
        announce(f"building the checker in Coq: {name}")
        if (run := _compile(compiler, library, file, _SECONDS_TO_BUILD)).returncode:
            raise NotRun(f"this Coq cannot build {file.name} ({_complaint(run)}). {_INSTALL}")


def _compile(
    compiler: Sequence[str], library: Path, file: Path, seconds: float
) -> subprocess.CompletedProcess[str]:
    command = [*compiler, "-q", "-noglob", "-Q", str(library), "AbselVerify", file.name]
    try:
        return subprocess.run(
            command, cwd=file.parent, capture_output=True, errors="replace", timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise NotRun(f"Coq did not finish in {seconds:g} s. Raise --timeout") from None
    except OSError as error:
        raise NotRun(f"{compiler[0]} does not start ({error.strerror}). {_INSTALL}") from None


def _complaint(run: subprocess.CompletedProcess[str]) -> str:
    return " ".join(run.stderr.rpartition("Error:")[2].split())[:200] or f"status {run.returncode}"
