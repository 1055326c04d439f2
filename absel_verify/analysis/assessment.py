"""Until paper/theory asks a `Study`."""

from absel_verify.analysis.results import AbstractionResult as AbstractionResult
from absel_verify.analysis.study import Study
from absel_verify.analysis.values.finding import Asked, Finding, Question

Finding._decision = property(lambda self: self.decision)  # type: ignore[attr-defined]


class Assessor(Study):
    def priced(self, findings, budget, *, ceilings):  # type: ignore[no-untyped-def]
        self.narrow(findings, Question(Asked.VALUE), budget)
        return [(self.result(one), one.value) for one in findings]
