"""Recheck the bundled models and the paper's counterexamples through Coq's kernel.

Run it as `python -m tests.certificates.through_coq`. Unlike the tests, it fails without Coq.
"""

import sys
import tempfile
import time

from absel_verify import bundled_models, check, load
from absel_verify.certificates.recheck import recheck
from absel_verify.paper.theory.counterexamples import counterexamples

# With these, the values are checked too, and have to show so small a loss.
LOSSES = {("inventory", "stock"): "5%", ("mars-rover", "with-ditch_0"): "5%"}
CONSTANTS = {"mars-rover": {"ditches": 30}}
MOST_ABSTRACTIONS = 4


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


def main():
    failures = 0
    for name, model, abstraction in subjects():
        loss = LOSSES.get((name, getattr(abstraction, "name", None)))
        with tempfile.TemporaryDirectory() as folder:
            options = {"verdict_only": loss is None, "certificates": folder, "timeout": 600}
            [found] = check(model, abstractions=[abstraction], **options).abstractions
            began = time.monotonic()
            result = recheck(model, found.certificate, coq=True, max_loss=loss)
        holds = result.status == "accepted" and result.coq.whole_model
        failures += not holds
        detail = result.coq.form if holds else (result.coq or result).reason
        claim = f"{result.markov}, loses at most {loss}" if loss else result.markov
        print(
            f"{result.status}: {name}, {result.abstraction} {claim} "
            f"({detail}, {time.monotonic() - began:.1f} s)",
            flush=True,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
