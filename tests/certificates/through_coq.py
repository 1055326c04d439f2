"""Recheck the bundled models and the paper's counterexamples through Coq's kernel.

Run it as `python -m tests.certificates.through_coq`. Unlike the tests, it fails without Coq.
"""

import sys
import tempfile

from absel_verify import bundled_models, check, cost, load
from absel_verify.certificates.recheck import recheck
from absel_verify.paper.theory.counterexamples import counterexamples

# With these, the values are checked too, and have to show so small a loss.
LOSSES = {("inventory", "stock"): "5%", ("mars-rover", "with-ditch_0"): "5%"}
CONSTANTS = {"mars-rover": {"ditches": 30}}
MOST_ABSTRACTIONS = 2


def subjects():
    for name in bundled_models():
        model = load(name, constants=CONSTANTS.get(name))
        for abstraction in list(model.abstractions.values())[:MOST_ABSTRACTIONS]:
            yield name, model, abstraction
    yield "ring of 1,000", load("ring", constants={"n": 1000}), {"drop": "up_3"}
    for example in counterexamples():
        case, name = example.case, f"counterexample-{example.name}"
        if case.model.selection:
            yield name, case.task.model, case.task_view
        else:
            yield name, case.model, case.seen


def certificates(folder):
    """The name, the model, the certificate, and what `recheck` should hold it to."""
    for name, model, abstraction in subjects():
        loss = LOSSES.get((name, getattr(abstraction, "name", None)))
        options = {"verdict_only": loss is None, "certificates": folder}
        [found] = check(model, abstractions=[abstraction], **options).abstractions
        yield name, model, found.certificate, {"expect": found.markov, "max_loss": loss}
    for keep, advice in (("height", "add_memory"), ("speed", "add_feature")):
        [found] = cost("hover", keep, certificates=folder, effort=0.2).abstractions
        yield "hover", "hover", found.certificate, {"keep": keep, "expect": advice}


def main():
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, model, certificate, gate in certificates(folder):
            result = recheck(model, certificate, coq=True, **gate)
            holds = result.status == "accepted" and result.coq.whole_model
            failures += not holds
            detail = result.coq.form if holds else (result.coq or result).reason
            claim = ", ".join(filter(None, [result.markov, result.advice]))
            print(f"{result.status}: {name}, {result.abstraction} {claim} ({detail})", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
