"""How often `audit` rejects abstractions that `check` refutes, against the number of rows."""

from __future__ import annotations

import time

from absel_verify import build_model, check
from absel_verify.core.files import write_text
from absel_verify.logs.audit import audit
from absel_verify.report.pictures.canvas import COLOURS, new_figure, to_svg
from benchmarks.record import REPORTS, table, write_report
from support.audit_logs import Logger
from support.discrete_sources import VIOLATIONS

ROWS = (1000, 2500, 5000, 10_000, 25_000, 50_000)
LOGS = 40


def curve(powers: dict[str, list[float]]) -> str:
    figure, axes = new_figure(8, 3.8)
    for (name, power), colour, marker in zip(powers.items(), COLOURS, "osD^vPX", strict=True):
        axes.plot(ROWS, power, color=colour, marker=marker, label=name)
    axes.axhline(0.9, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel="Rows", ylabel="Share of logs rejected")
    axes.set_xticks(ROWS, [f"{rows:,}" for rows in ROWS])
    figure.legend(loc="outside right center", frameon=False)
    return to_svg(figure)


def main() -> None:
    began, powers, seed, covered = time.process_time(), {}, 0, []
    for family in VIOLATIONS:
        model = build_model(
            actions=[0, 1],
            components=family.components,
            reward=family.reward,
            reward_noise=family.noise,
        )
        assert check(model, ["x"], verdict_only=True).abstractions[0].markov.value == "refuted"
        logger, powers[family.name] = Logger(model, ["x"]), []
        for rows in ROWS:
            logs = (logger.log(rows, family.policy, seed + k) for k in range(LOGS))
            results = [audit(log, ["x"]).abstractions[0] for log in logs]
            rejected = [result for result in results if result.markov == "rejected"]
            powers[family.name].append(len(rejected) / LOGS)
            intervals = (result.effect_interval for result in rejected if family.effect)
            covered += [low <= family.effect <= high for low, high in intervals]
            seed += LOGS
    write_text(REPORTS / "audit-power.svg", curve(powers))
    write_report(
        "audit-power",
        "Power of audit's strata test",
        f"At {ROWS[-1]:,} rows, the least power of {len(VIOLATIONS)} kinds of violation is "
        f"{min(power[-1] for power in powers.values()):.0%}.",
        "![Power against rows](audit-power.svg)",
        table(
            ["Violation", *(f"{rows:,} rows" for rows in ROWS)],
            [[name, *(f"{share:.0%}" for share in power)] for name, power in powers.items()],
        ),
        f"`check` refutes each abstraction first. In each, two equally common histories give "
        f"predicted probabilities that differ by 0.1. Each figure is the share of {LOGS} logs "
        "rejected at α = 0.05 with the default options. "
        "Where the true effect is plain (0.05, or 0.01 in one "
        f"state of five), the 95% interval held it in {sum(covered):,} of {len(covered):,} "
        f"rejected logs ({sum(covered) / len(covered):.1%}). "
        f"The run took {time.process_time() - began:.0f} s of CPU.",
    )


if __name__ == "__main__":
    main()
