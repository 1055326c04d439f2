"""`report`, on fresh results and on those that a release stored."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from absel_verify import InputError
from absel_verify.report.saved import read_documents
from absel_verify.report.views import KINDS, kind_of

STORED = sorted((Path(__file__).parent.parent / "stored").glob("format-*/*.json"))


@pytest.fixture
def saved(cli, tmp_path):
    def save(*arguments):
        (path := tmp_path / f"{arguments[0]}.json").write_text(cli(*arguments, "--json").out)
        return path

    return save


def test_a_saved_result_reads_as_the_fresh_one_does(cli, saved):
    fresh, merged = cli("check", "inventory"), cli("report", saved("check", "inventory"))
    assert (merged.status, merged.out) == (1, fresh.out)


def test_merged_results_can_be_merged_again(cli, saved, tmp_path):
    both = saved("report", saved("classify", "figure-1"), saved("check", "inventory"))
    run = cli("report", both, saved("suggest", "figure-1"), "--junit", tmp_path / "all.xml")
    assert run.status == 1
    titles = [suite.get("name") for suite in ElementTree.parse(tmp_path / "all.xml").getroot()]
    assert [title.split()[0] for title in titles] == ["Components", "Abstractions", "Suggestions"]


def test_there_is_a_stored_result_of_each_kind():
    assert {kind_of(json.loads(path.read_text())) for path in STORED} == set(KINDS)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_result_opens_whole(cli, path, tmp_path):
    run = cli("report", path, "--json", "--html", tmp_path / "page.html")
    assert run.json["results"] == [json.loads(path.read_text())]
    assert 'class="decision' in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "[1, 2]", "not a saved result"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2"),
        (lambda text: text.replace('"abstractions"', '"other"'), "damaged"),
        (lambda text: text.replace('"refuted"', '"maybe"'), "damaged"),
        (lambda text: text.replace('"73/200"', '"73/0"'), "$.abstractions[1].witness.histories[0]"),
        (lambda text: text.replace('"kind": "check"', '"kind": "certificate"'), "a certificate"),
    ],
)
def test_a_damaged_result_is_bad_input(cli, saved, damage, message):
    path = saved("check", "inventory")
    path.write_text(damage(path.read_text()))
    run = cli("report", path)
    assert run.status == 2
    assert message in run.err
    assert "check.json" in run.err


def without_each_key(item):
    """Copies of JSON data that each lack one key. Only the first item of a list is varied."""
    if isinstance(item, list) and item:
        yield from ([first, *item[1:]] for first in without_each_key(item[0]))
    for key in item if isinstance(item, dict) else ():
        yield {k: v for k, v in item.items() if k != key}
        yield from (item | {key: inner} for inner in without_each_key(item[key]))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_missing_key_is_bad_input_or_does_no_harm(path, tmp_path):
    refused = 0
    for damaged in without_each_key(json.loads(path.read_text())):
        (file := tmp_path / "damaged.json").write_text(json.dumps(damaged))
        try:
            read_documents(file)
        except InputError:
            refused += 1
    assert refused > 3
