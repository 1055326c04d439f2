"""A log as people save it gives the clean result, or a message that names the cause."""

import os
import threading
import uuid

import numpy as np
import pandas as pd
import pytest

from absel_verify import audit, simulate
from absel_verify.core.errors import Place
from absel_verify.logs.data.reading import read_log
from absel_verify.logs.features.expressions import log_scope
from absel_verify.logs.features.observed import Observer
from absel_verify.model.spec.candidates import candidates_in

CLEAN = simulate("inventory", 2400, seed=0)


def outcome(source, **options):
    [result] = audit(source, "stock", **options).abstractions
    return result.p_value, result.effect, result.coverage


def text(frame=CLEAN, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def interleaved():
    return CLEAN.sort_values(["step", "episode"])


SAVED = {
    "tabs": lambda: text(sep="\t"),
    "semicolons and decimal commas": lambda: text(sep=";", decimal=","),
    "a byte-order mark and Windows line ends": lambda: "\ufeff" + text().replace("\n", "\r\n"),
    "header case and spaces": lambda: text(CLEAN.rename(columns=lambda n: f" {n.title()} ")),
    "empty rows": lambda: text().replace("\n5,", "\n\n,,,,,,,,\n5,"),
    "a title": lambda: "Shop log, spring\n\n" + text(),
    "a pandas index": CLEAN.to_csv,
    "yes and no": lambda: text().replace("True", "yes").replace("False", "No"),
    "ones and zeros": lambda: text().replace("True", "1").replace("False", "0"),
    "words": lambda: text(CLEAN.assign(season=CLEAN.season.map({0: "low", 1: "high"}))),
    "interleaved episodes": lambda: text(interleaved()),
    "interleaved, without steps": lambda: text(interleaved().drop(columns="step")),
    "shuffled rows": lambda: text(CLEAN.sample(frac=1, random_state=0)),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_clean_result(tmp_path, form):
    (tmp_path / "log.csv").write_bytes(SAVED[form]().encode())
    assert outcome(tmp_path / "log.csv") == outcome(CLEAN)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_simulate_writes_what_audit_reads(cli, tmp_path, suffix):
    cli("simulate", "inventory", "--steps", 2400, "--out", tmp_path / f"log.{suffix}")
    assert outcome(tmp_path / f"log.{suffix}") == outcome(CLEAN)


def test_columns_can_be_named():
    renamed = CLEAN.rename(columns={"action": "order", "episode": "week"})
    assert outcome(renamed, columns={"action": "order", "episode": "week"}) == outcome(CLEAN)


def test_missing_cells_and_gaps_are_counted():
    holed = CLEAN.assign(stock=CLEAN.stock.where(~CLEAN.index.isin([3, 40, 41]))).drop([100, 200])
    log = audit(holed, "stock").log
    assert (log.rows, log.missing_cells, log.gaps) == (2398, 3, 2)


def test_a_gap_breaks_the_history():
    """Rows on either side of a gap would show a second step of the counter."""
    steps = np.arange(9000)
    steps = steps[steps % 9 != 4]
    log = CLEAN.iloc[:0, :0].assign(step=steps, stock=steps % 3, action=0, reward=0)
    assert audit(log).abstractions[0].markov == "not_rejected"
    assert audit(log.drop(columns="step"), depth=8).abstractions[0].markov == "rejected"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: text().replace("reward", "rewrad"), "Did you mean 'rewrad'"),
        (lambda: text().replace("stock", "stocks"), "Did you mean 'stocks'"),
        (lambda: text().replace("episode", "epsiode"), "Did you mean 'episode'"),
        (
            lambda: text().replace("True", "perhaps", 1),
            "log.csv:13: 'perhaps' in column 'truncated'",
        ),
        (lambda: text(CLEAN.iloc[[0, 1, 1, 2]]), "log.csv:4: step 1 comes twice"),
        (
            lambda: text(CLEAN.drop(columns="episode").sample(frac=1, random_state=0)),
            "episode column",
        ),
        (lambda: text(CLEAN.iloc[:0]), "no rows"),
    ],
)
def test_a_fault_is_named(cli, tmp_path, content, message):
    (tmp_path / "log.csv").write_text(content())
    run = cli("audit", tmp_path / "log.csv", "--keep", "stock")
    assert run.status == 2
    assert message in run.err


def test_words_that_differ_only_in_case_are_pointed_out():
    log = CLEAN.assign(season=["Low", *CLEAN.season.map({0: "low", 1: "high"})[1:]])
    assert "'Low' and 'low' in column 'season' count as two values." in audit(log).log.notes


def cycle(values, rows=600):
    return pd.DataFrame({"x": np.resize(np.array(values, object), rows), "action": 0, "reward": 0})


def verdict(source, keep=None):
    return audit(source, keep).abstractions[0].markov


def test_words_that_spell_one_number_stay_apart_in_typed_columns(tmp_path):
    log = cycle(["1.1", "1.10", "1.2"])
    log.to_parquet(tmp_path / "log.parquet")
    assert verdict(log) == verdict(tmp_path / "log.parquet") == "not_rejected"
    log.to_csv(tmp_path / "log.csv")
    assert (
        "'1.1' and '1.10' in column 'x' were read as one"
        in audit(tmp_path / "log.csv").log.notes[0]
    )


@pytest.mark.parametrize("narrow", [np.float32, np.float16])
@pytest.mark.parametrize("keep", ["x == 0.3", "x <= 0.3", "x > 0.3", "x in [0.1, 0.3]"])
def test_narrow_floats_compare_as_in_pandas(narrow, keep):
    frame = cycle([0.1, 0.3, 0.7]).astype({"x": narrow})
    log = read_log(frame)
    [feature] = Observer(log).features(*candidates_in(log_scope(log), Place(), [keep])).values()
    expected = (frame.x == 0.1) | (frame.x == 0.3) if " in " in keep else eval(keep, {"x": frame.x})
    assert feature.values.tolist() == expected.tolist()


@pytest.mark.parametrize("saved", [None, "as UUIDs", "as bytes"])
def test_ranges_of_pandas_and_uuids_are_words(tmp_path, saved):
    names = [uuid.UUID(int=k * 2**100) for k in range(200)]
    if saved == "as UUIDs":
        pytest.importorskip("pyarrow", minversion="27", reason="an older one may not write UUIDs")
    elif saved == "as bytes":
        names = [name.bytes for name in names]
    log = CLEAN.assign(stock=pd.cut(CLEAN.stock, 5), episode=[names[k] for k in CLEAN.episode])
    if saved:
        log = log.astype({"stock": log.stock.cat.categories.dtype})  # Arrow cannot save it as cut
        log.to_parquet(tmp_path / "log.parquet")
    assert outcome(tmp_path / "log.parquet" if saved else log) == outcome(CLEAN)


@pytest.mark.parametrize("kind", [pd.to_datetime, pd.to_timedelta])
def test_fine_times_stay_apart_beside_a_missing_one(kind):
    times = pd.Series(kind(1_700_000_000_000_000_000 + np.arange(600) % 3)).where(
        lambda t: t.index != 5
    )
    assert len(read_log(cycle([0]).assign(x=times)).features["x"].categories) == 3


@pytest.mark.parametrize("cells", [["-", "?"], ["?"], [None]])
def test_a_column_without_values_gets_a_note(cells):
    notes = audit(cycle([0, 1]).assign(grade=cycle(cells).x)).log.notes
    assert any("grade" in note for note in notes)


@pytest.mark.parametrize(("content", "status"), [(text, 1), (lambda: "a,b\n1,2\n", 2)])
def test_a_pipe_is_read_as_a_file_is(cli, tmp_path, content, status):
    os.mkfifo(pipe := tmp_path / "63")
    writer = threading.Thread(target=pipe.write_text, args=[content()], daemon=True)
    writer.start()
    run = cli("audit", pipe, "--keep", "weekday % 2", "--json")
    assert run.status == status
    assert str(pipe) in run.out + run.err
