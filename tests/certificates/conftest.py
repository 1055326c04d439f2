import pytest

from absel_verify.certificates.coq import export
from absel_verify.core.errors import TooLarge


@pytest.fixture(params=["rules", "tables"])
def form(request, monkeypatch):
    """How Coq is given the model."""

    def too_large(*_):
        raise TooLarge("as if")

    if request.param == "tables":
        monkeypatch.setattr(export.RuleWriter, "prove_faultless", too_large)
    return request.param
