"""The picture in the README."""

from __future__ import annotations

from absel_verify import check
from absel_verify.files import write_text
from absel_verify.report.pictures.witness import draw_witness
from benchmarks.record import REPORTS


def main() -> None:
    [result] = check("inventory", ["stock"]).to_dict()["abstractions"]
    write_text(REPORTS / "witness.svg", draw_witness(result["witness"]))


if __name__ == "__main__":
    main()
