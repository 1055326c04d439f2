"""The picture in the README."""

from __future__ import annotations

from absel_verify import cost
from absel_verify.core.files import write_text
from absel_verify.report.page import Figure
from absel_verify.report.views import page_of
from benchmarks.record import REPORTS


def main() -> None:
    page = page_of(cost("hover", "height").to_dict())
    [figure] = (block for block in page.blocks if isinstance(block, Figure))
    write_text(REPORTS / "hover.svg", figure.draw())


if __name__ == "__main__":
    main()
