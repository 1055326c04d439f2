"""The build of proofs/ fails on any assumption, and the manual names what is proved."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from absel_verify.core.files import shipped_folder
from absel_verify.paper.theory.statements import STATEMENTS
from support.certificates import needs_coq

PROOFS = shipped_folder("proofs")


@needs_coq
@pytest.mark.parametrize(
    ("proof", "unlisted", "complaint"),
    [
        ("Lemma a : True. Proof. exact I. Qed.", False, None),
        ("Lemma a : True. Proof. exact I. Qed.", True, "not in _CoqProject"),
        ("Section S. Lemma a : False. Admitted. End S.", False, "A.a : False"),
        ("Require Import Classical. Definition a := NNPP.", False, "classic"),
        ("Unset Guard Checking. Fixpoint a (n : nat) : False := a n.", False, "guarded"),
        ("Lemma a : False. Proof. exact I. Qed.", False, "Error"),
    ],
    ids=["sound", "unlisted", "admitted", "axiom", "check off", "wrong"],
)
def test_the_build_of_the_proofs_fails_on_any_assumption(tmp_path, proof, unlisted, complaint):
    shutil.copy(PROOFS / "check.sh", tmp_path)
    (tmp_path / "_CoqProject").write_text("A.v\n")
    for name in ["A.v", "B.v"][: 1 + unlisted]:
        (tmp_path / name).write_text(proof)
    run = subprocess.run(["sh", "check.sh"], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode == 0) == (complaint is None), run.stderr
    assert (complaint or "") in run.stderr


def test_the_manual_names_every_theorem_and_no_other():
    sources = "".join(file.read_text() for file in PROOFS.glob("*.v"))
    manual = (PROOFS.parent / "docs" / "proofs.md").read_text()
    named = set(re.findall(r"`([a-z][A-Za-z0-9_]*)`", manual))
    assert set(re.findall(r"^(?:Theorem|Corollary|Example) (\w+)", sources, re.M)) <= named
    in_coq = {name for name in named if not name.startswith("test_")} - {
        "make",
        "coqc",
        "rocq",
        "add_feature",
        "add_memory",
    }
    assert in_coq <= set(re.findall(r"\w+", sources))


def test_each_coq_name_in_the_statements_and_the_manual_is_declared():
    root = Path(__file__).parents[2]
    sources = "\n".join(path.read_text() for path in root.glob("proofs/*.v"))
    declared = set(re.findall(r"^\s*[A-Z]\w+ (\w+)", sources, re.MULTILINE))
    tables = re.findall(r"^\|.*", (root / "docs/proofs.md").read_text(), re.MULTILINE)
    cited = set(re.findall(r"`(\w+)`", "\n".join(tables)))
    cited -= {"keep", "add_feature", "add_memory"}
    assert {statement.coq for statement in STATEMENTS} - {None} <= cited <= declared
