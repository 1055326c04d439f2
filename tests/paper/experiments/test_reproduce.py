import dataclasses
import math

import pytest

from absel_verify import reproduce
from absel_verify.paper.experiments import reproduce as reproduction
from absel_verify.paper.experiments.definition import Estimate, ordering
from absel_verify.paper.experiments.rover import EXTENDED_ROVER, ROVER
from absel_verify.report.page import Figure
from absel_verify.report.views import page_of


@pytest.fixture
def only(monkeypatch):
    """Cut an experiment down to some of its methods, perhaps changed."""

    def keep(experiment, *names, **changes):
        [plot] = experiment.plots
        methods = [dataclasses.replace(m, **changes) for m in plot.methods if m.name in names]
        plots = (dataclasses.replace(plot, methods=tuple(methods)),)
        smaller = dataclasses.replace(experiment, plots=plots)
        monkeypatch.setitem(reproduction.EXPERIMENTS, experiment.name, smaller)

    return keep


@pytest.fixture(scope="module")
def bandits():
    return reproduce("bandits", runs=120)


def pictures(document):
    return [block.draw() for block in page_of(document).blocks if isinstance(block, Figure)]


def test_table_7_agrees(cli):
    run = cli("reproduce", "rover", "--runs", 5, "--workers", 1, "--json")
    rows = run.json["rows"]
    assert [row["paper"] for row in rows] == [-87.75, -1308, -1226, -180, -138, -345, -184]
    # The Monte Carlo rows are heavy-tailed, so five runs may leave them undecided.
    assert all(row["status"] == "reproduced" for row in rows if not row["method"].startswith("MC"))
    assert run.status in (0, 3) and "not_reproduced" not in {row["status"] for row in rows}
    assert all(math.isclose(row["mean"], row["paper"], rel_tol=0.5) for row in rows)
    [picture] = pictures(run.json)
    assert "Table 7" in picture and "Q-learning, 30" in picture


def test_a_row_that_does_not_reproduce_is_said_plainly(cli, only):
    only(EXTENDED_ROVER, "perfect information", "Q-learning, border")
    run = cli("reproduce", "rover-extended", "--runs", 12, "--workers", 1)
    text = " ".join(run.out.split())
    assert run.status == 1 and "1 of 2 rows reproduce" in text
    assert "do not reproduce (ours less the paper's): Q-learning, border (-2" in text
    assert "quadrants" in text


def test_table_10_switches_where_its_rows_say():
    for method in EXTENDED_ROVER.plots[0].methods:
        _, selection = method.set_up(0)
        assert selection.always == ("always" in method.name)
        assert (selection.context is not None) == ("border" in method.name)


def test_a_wrong_learner_does_not_reproduce(only):
    scheme = ROVER.plots[0].methods[0].scheme
    only(ROVER, "perfect information", scheme=dataclasses.replace(scheme, epsilon=0.15))
    assert reproduce("rover", runs=10).rows[0].status == "not_reproduced"


def test_one_run_decides_nothing(cli, only):
    only(ROVER, "perfect information", "MC, 5")
    run = cli("reproduce", "rover", "--runs", 1, "--json")
    assert run.status == 3
    assert [(row["stderr"], row["status"]) for row in run.json["rows"]] == [(None, "undecided")] * 2
    assert "<svg" in pictures(run.json)[0]


def test_runs_that_are_too_few_for_any_claim_pass_nothing():
    assert reproduce("bandits", runs=1).outcome == "undecided"


def test_the_standard_error_is_that_of_the_runs(only):
    only(ROVER, "perfect information")
    [one], [two] = (reproduce("rover", runs=runs).rows for runs in (1, 2))
    assert two.stderr == pytest.approx(abs(two.mean - one.mean))


def test_bandits_level_off_and_cross(bandits):
    rows = {row.method: row for row in bandits.rows}
    for method, level in (("small, pull 20000", 0.6), ("perfect information, pull 1000", 0.8)):
        assert abs(rows[method].mean - level) < 4 * rows[method].stderr
    statuses = {check.name: check.status for check in bandits.checks}
    assert statuses["small-first-and-large-later"] == "passed"
    assert statuses["switching-beats-all-components"] == "passed"
    assert "failed" not in statuses.values()
    assert "the paper's crossing" in pictures(bandits.to_dict())[1]


def test_workers_and_resuming_change_nothing(bandits, tmp_path):
    reproduce("bandits", runs=50, resume=tmp_path / "seeds.db")
    assert reproduce("bandits", runs=120, workers=2, resume=tmp_path / "seeds.db") == bandits
    assert reproduce("bandits", runs=2, seed=1).rows != reproduce("bandits", runs=2).rows


@pytest.mark.parametrize(("high", "status"), [(10, "passed"), (1, "vacuous"), (-10, "failed")])
def test_a_claim_can_hold_fail_or_lack_runs(high, status):
    assert ordering("claim", [(Estimate(high, 1), Estimate(0, 1))], 200, "").status == status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bandit"], "Did you mean 'bandits'"),
        (["rover", "--runs", 10**9], "over the limit"),
        (["rover", "--runs", 0], "runs"),
        (["rover", "--workers", 0], "workers"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, message):
    run = cli("reproduce", *arguments)
    assert run.status == 2 and message in run.err
