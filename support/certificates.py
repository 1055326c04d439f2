"""Certificates for tests: honest ones from a chosen step, and forged ones."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from absel_verify import build_model, load
from absel_verify.analysis.certifying.writing import Advised, Certifier
from absel_verify.analysis.values.found_policy import FoundPolicy
from absel_verify.certificates.abstractions import abstraction_record, read_abstraction
from absel_verify.certificates.coq.export import export
from absel_verify.certificates.coq.running import run_coq
from absel_verify.certificates.format import decoded, encoded
from absel_verify.certificates.values import LossLimit
from absel_verify.core.budget import Budget
from absel_verify.markov.procedure import Decider, Decision
from absel_verify.model.memory import remembering
from absel_verify.model.spec.abstractions import abstraction_of
from absel_verify.model.spec.candidates import read_candidates
from absel_verify.solvers.ranges import Range
from support.methods import METHODS, run_method

CASES = Path(__file__).parents[1] / "tests" / "cases"
COIN = "bernoulli(1/2)"

needs_coq = pytest.mark.skipif(
    not shutil.which("coqc") and not os.environ.get("CI"),
    reason="Coq is not installed (apt-get install coq)",
)

STEPS = tuple(METHODS)


def case(name):
    return load(CASES / f"{name}.yaml")


def bits(rules, start=None, **keys):
    """A model of bits, which start as fair coins unless `start` says otherwise."""
    components = {
        name: {"values": [0, 1], "start": (start or {}).get(name, COIN), "next": rule}
        for name, rule in rules.items()
    }
    return build_model(components=components, **keys)


def certificate(model, keep, step):
    """What that one step of the decision certifies, as read from a file; None if nothing."""
    model, [abstraction] = read_candidates(model, abstractions=[keep])
    decider, decision = Decider(model), Decision(abstraction)
    run_method(step, decider, decision)
    if decision.evidence is None:
        return None
    return json.loads(json.dumps(Certifier(model, decider).certificate(decision)))


def forged(model, keep, **evidence):
    return {
        "format": 1,
        "kind": "certificate",
        "model": {"name": model.name, "hash": model.summary.hash},
        "abstraction": encoded(abstraction_record(model, abstraction_of(model, keep))),
        "markov": "refuted" if evidence["kind"] == "witness" else "proved",
        "evidence": evidence,
    }


def with_values(model, keep, rows):
    """The certificate that `check` writes when it has valued the abstraction by a policy.

    `rows` has the probability of each action, by abstract state.
    """
    model, abstractions = read_candidates(model, abstractions=[keep])
    decider = Decider(model)
    [decision] = decider.decide(abstractions, Budget())
    certifier = Certifier(model, decider)
    table = np.array(list((rows or {}).values()))
    policy = rows and FoundPolicy(decision.abstraction, lambda: list(rows), lambda _: table)
    bounds = certifier.bounds(decision.abstraction, policy, Budget())
    return json.loads(json.dumps(certifier.certificate(decision, bounds)))


def advised(model, keep, advice, limit, with_memory):
    """The certificate of that advice, with no verdict, had `cost` found this value with memory."""
    model, [abstraction] = read_candidates(model, abstractions=[keep])
    certifier, told = (
        Certifier(model, Decider(model)),
        Advised(advice, limit, Range(*[with_memory] * 2)),
    )
    bounds = certifier.bounds_with_memory(abstraction, told, Budget(work=2e6))
    return json.loads(json.dumps(certifier.certificate(Decision(abstraction), bounds, told)))


def exported(model, document, advice=None, limit="5%"):
    """What Coq would be given, had the exact checker let `document` through."""
    stated = decoded(document)
    abstraction = read_abstraction(model, stated.abstraction)
    goal = advice and (advice, LossLimit.parse(limit))
    return export(remembering(model, [abstraction]), abstraction, stated, goal)


_PROOF = re.compile(
    r"Theorem (\w+) ((?:(?!\nProof).)*)\nProof\. (refine .*?) vm_cast_no_check .*?Qed\.", re.DOTALL
)
_ASK = 'match goal with |- ?b = true => let r := eval vm_compute in b in idtac "{} \\1" r end.'


def answers_in_coq(sources):
    """For each exported file, what the checker of each theorem answers. Coq is started once."""
    imports, modules = {}, []
    for k, source in enumerate(sources):
        head, _, body = source.partition("\n\n")
        imports |= dict.fromkeys(head.splitlines())
        body = body.rpartition("Definition all_theorems")[0]
        asking = _PROOF.sub(rf"Theorem \1 \2\nProof. \3 {_ASK.format(k)} Admitted.", body)
        modules.append(f"Module M{k}.\n{asking}\nEnd M{k}.")
    run = run_coq("\n".join([*imports, *modules]), 600)
    assert run.returncode == 0, run.stderr
    answers = [{} for _ in modules]
    for k, theorem, answer in map(str.split, run.stdout.splitlines()):
        answers[int(k)][theorem] = {"true": True, "false": False}[answer]
    return answers
