"""Learning a two-slice network from a log, as a model file that says how far to trust it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from absel_verify.core.defaults import DEFAULT_ALPHA
from absel_verify.core.files import PathLike, protecting, write_text
from absel_verify.core.progress import announce
from absel_verify.core.results import listed
from absel_verify.logs.audit_result import AuditedAbstraction, AuditVerdict
from absel_verify.logs.data.columns import Codes, Column, words_column
from absel_verify.logs.data.reading import LogLike, read_log
from absel_verify.logs.examiner import audit_all_features
from absel_verify.logs.fitting.network import FittedNetwork
from absel_verify.logs.fitting.result import FitResult, FittedRule, ModelTest
from absel_verify.logs.fitting.structure_learning import RESOLUTION
from absel_verify.model.spec.builder import read_model_text
from absel_verify.model.spec.writer import yaml_text

_PREAMBLE = """\
# Estimated from a log, and yours to edit. Probabilities are counts out of visits.
# A last row of _ stands in for combinations that the log never showed.
"""


def fit(
    source: LogLike,
    out: PathLike | None = None,
    *,
    bins: int | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    force: bool = False,
) -> FitResult:
    """Learn a model from a log, audit the log, and test the model against it.

    The same log always gives the same model.

    Args:
        source: A DataFrame, a dict of arrays, a buffer, a log file or folder, or "minari:ID".
        out: The model file to write, if any.
        bins: How many ranges a real-valued feature is cut into; 8 by default.
        columns: The column of each role, such as "episode", that is named otherwise.
        ignore: Columns that are not features.
        force: Whether `out` may replace a file that is already there.

    Returns:
        The model as `fitted`, its arcs, and `warnings`. The `outcome` is "failed" if the log
        contradicts the model, and "undecided" if it is too short to. The file is written anyway.

    Raises:
        InputError: The log cannot be read or is too wide, or `out` is the log itself.

    Example:
        >>> from absel_verify import simulate
        >>> fit(simulate("inventory", 5000)).rules[1].parents
        ('season',)
    """
    with protecting([source], [out], force=force):
        log = read_log(source, columns, ignore)
        network, name = FittedNetwork(log, bins), str(out or "the fitted model")
        origin = f"fitted to {log.summary.rows:,} rows of {Path(log.summary.name).name}"
        description = network.description(origin)
        model = read_model_text(text := _PREAMBLE + yaml_text(description), name)
        announce("testing the model against the log")
        audited, tested, rules = (
            _audit(network),
            network.test(model, DEFAULT_ALPHA),
            network.rules(),
        )
        if warnings := _warnings(audited, tested, rules, network.hides_terminals):
            # At the top, where whoever opens the file sees them.
            description = {"notes": [f"Warning: {one}." for one in warnings], **description}
            model = read_model_text(text := _PREAMBLE + yaml_text(description), name)
        if out:
            write_text(out, text)
    return FitResult(
        log=log.summary,
        model=model.summary,
        out=str(out) if out else None,
        method="hill climbing on the BDs score, then a test of each absent arc",
        resolution=RESOLUTION,
        rules=rules,
        notes=tuple(network.notes),
        _fitted=model,
        audit=audited,
        model_test=tested,
        warnings=warnings,
    )


def _audit(network: FittedNetwork) -> AuditedAbstraction:
    """All features as the model has them: those that were cut into ranges count by their range."""

    def modelled(codes: Codes, column: Column) -> Column:
        return words_column(codes.codes, codes.labels) if codes.binned else column

    log, trace = network.log, network.trace
    features = {
        name: modelled(trace.entries[name], column) for name, column in log.features.items()
    }
    action = trace.coding.action
    actions = (
        {"action": words_column(action.codes, action.labels)} if action.binned else log.actions
    )
    return audit_all_features(replace(log, features=features, actions=actions))


def _warnings(
    audited: AuditedAbstraction,
    tested: ModelTest,
    rules: Sequence[FittedRule],
    hides_terminals: bool,
) -> tuple[str, ...]:
    found = []
    if audited.markov is AuditVerdict.REJECTED:
        found.append(
            f"the audit of that log rejected this model's state as not Markov, since knowing "
            f"{audited.predictor} helps to predict {audited.target}"
        )
    elif not audited.conclusive:
        found.append("that log cannot tell whether this model's state is Markov")
    if tested.rejected:
        found.append("the model was rejected as a fit to that log, so an arc is probably missing")
    if hides_terminals:
        found.append(
            "that log does not say which episodes reached a terminal state, so this model has "
            "none; name the column that does with --terminated"
        )
    found += [
        f"{rule.name} also depends on {listed(rule.too_large)}, for which its table has no room"
        for rule in rules
        if rule.too_large
    ]
    return tuple(found)
