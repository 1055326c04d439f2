"""Every format comes from one result, and users' names stay text in each."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import absel_verify
from absel_verify.report.wording.phrases import size

NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "a | b **c** [d](http://e) `f` _g_",
    "]]> &amp; $x^$ [bold]",
    "温度 שלום",
]
ACTIVE_TAGS = {"script", "img", "a", "em", "iframe", "link", "code"}

needs_chromium = pytest.mark.skipif(
    not shutil.which("chromium") and not os.environ.get("CI"), reason="Chromium is not installed"
)


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def odd_model(tmp_path):
    """Each name is an abstraction, a component and a value; the first is also the title."""
    components = {name: {"values": [name, "other"], "start": {name: 1}} for name in NAMES}
    model = {
        "name": NAMES[0],
        "actions": NAMES[:2],
        "discount": 0.5,
        "components": {**components, "coin": {"values": [0, 1], "start": "bernoulli(1/2)"}},
        "reward": "coin",
        "abstractions": {"all": {"drop": []}, **{name: [name] for name in NAMES}},
    }
    (path := tmp_path / "odd.json").write_text(json.dumps(model))
    return path


@pytest.fixture
def written(cli, tmp_path):
    def run(*arguments):
        paths = {kind: tmp_path / f"out.{kind}" for kind in ("html", "markdown", "junit")}
        done = cli(*arguments, *(part for k, path in paths.items() for part in (f"--{k}", path)))
        assert done.status in (0, 1), done.err
        return {"terminal": done.out} | {kind: path.read_text() for kind, path in paths.items()}

    return run


@pytest.mark.parametrize("command", [["check", "--off-policy"], ["classify"], ["theorems"]])
def test_names_stay_text_in_every_format(written, odd_model, command):
    files = written(*command, odd_model)
    as_on_github = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for page in Parsed(files["html"]), Parsed(as_on_github.render(files["markdown"])):
        assert not ACTIVE_TAGS & set(page.tags)
        assert not [name for name, _ in page.attributes if name.startswith("on")]
        assert all(name in page.text for name in NAMES)
    assert NAMES[0] in ElementTree.fromstring(files["junit"])[0].get("name")
    assert NAMES[0] in files["terminal"]


def test_control_characters_reach_no_terminal_and_no_xml(written, tmp_path):
    model = {"name": "a\x1b[2J\x00b", "components": {"x": {"values": [0]}}}
    (path := tmp_path / "m.json").write_text(json.dumps(model))
    files = written("check", path, "--keep", "x")
    assert not any("\x1b" in text or "\x00" in text for text in files.values())
    assert ElementTree.fromstring(files["junit"]).get("tests") == "1"


def test_junit_has_a_case_for_each_abstraction_and_a_failure_holds_its_witness(written):
    root = ElementTree.fromstring(written("check", "inventory")["junit"])
    failures = {case.get("name"): case.findtext("failure") for case in root.iter("testcase")}
    assert list(failures) == ["no-weekday", "stock", "season"]
    assert failures["no-weekday"] is None
    assert "History B, probability 0.4323" in failures["stock"]
    assert (root.get("tests"), root.get("failures")) == ("3", "2")


def test_junit_has_only_the_attributes_that_jenkins_allows(written):
    counts = {"name", "tests", "failures", "errors"}
    allowed = {
        "testsuites": counts,
        "testsuite": counts | {"skipped"},
        "testcase": {"name", "classname"},
        "property": {"name", "value"},
        "failure": {"message"},
        "properties": set(),
        "system-out": set(),
    }
    root = ElementTree.fromstring(written("check", "inventory")["junit"])
    assert {element.tag: set(element.attrib) for element in root.iter()} == allowed


def test_an_unknown_is_no_pass_in_junit(cli, tmp_path):
    run = cli("check", "inventory", "--keep", "stock", "--timeout", 0, "--junit", tmp_path / "j")
    assert run.status == 3
    assert ElementTree.parse(tmp_path / "j").find(".//testcase/skipped") is not None


def test_each_format_says_how_to_repeat_the_result(written):
    digest = absel_verify.load("inventory").summary.hash
    files = written("check", "inventory", "--seed", 4321)
    for kind in "html", "markdown", "junit":
        for fact in digest, absel_verify.__version__, "absel-verify check inventory --seed 4321":
            assert fact in files[kind]


def test_the_page_needs_nothing_else_and_opens_with_the_decision(written):
    page = Parsed(written("check", "inventory", "--off-policy")["html"])
    links = [value for name, value in page.attributes if name.endswith(("src", "href"))]
    assert all(link.startswith("#") for link in links)
    assert page.tags.count("svg") == 3
    assert page.tags.index("table") < page.tags.index("svg")


def test_a_thousand_components_stay_readable(written):
    files = written("classify", "mars-rover", "--set", "ditches=1000")
    assert "ditch × 999" in files["html"]
    assert Parsed(files["html"]).tags.count("tr") < 10


def test_markdown_fits_a_pull_request_comment(written):
    arguments = ("mars-rover", "--set", "ditches=1500", "--verdict-only")
    text = written("check", *arguments)["markdown"]
    assert len(text) < 65_536
    assert "1,501 proved Markov" in text


def test_results_show_in_jupyter():
    fragment = Parsed(absel_verify.check("inventory")._repr_html_())
    assert "svg" in fragment.tags
    assert "body" not in fragment.tags


def test_a_file_that_cannot_be_written_does_not_lose_the_result(cli, tmp_path):
    (tmp_path / "file").touch()
    run = cli("check", "inventory", "--html", tmp_path / "file" / "page.html")
    assert run.status == 2
    assert "cannot write" in run.err
    assert "no-weekday" in run.out


# The frame has a phone's width, which is less than a window of Chromium can have.
MEASURING = """<iframe src="out.html" style="width: 360px; height: 600px; border: 0"></iframe>
<script>onload = () => {
  const page = frames[0].document, root = page.documentElement;
  document.body.textContent = JSON.stringify({
    overflow: root.scrollWidth - root.clientWidth,
    decision: page.querySelector(".decision").getBoundingClientRect().bottom,
    pictures: [...page.querySelectorAll("svg")].map(svg => svg.getBoundingClientRect().width),
    active: page.querySelectorAll("script, img").length,
    title: page.querySelector("h1").textContent,
  });
}</script>"""


def chromium(folder, *arguments):
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={folder}/profile"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # it refuses to start as root otherwise
    command = ["chromium", *flags, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout


@needs_chromium
def test_the_page_fits_a_phone_and_prints(written, odd_model, tmp_path):
    written("check", odd_model)
    (frame := tmp_path / "frame.html").write_text(MEASURING)
    shown = chromium(tmp_path, "--allow-file-access-from-files", "--dump-dom", frame.as_uri())
    found = json.loads(Parsed(shown).text)
    assert found["overflow"] == found["active"] == 0
    assert found["decision"] < 600
    assert found["title"] == f"Abstractions of {NAMES[0]}"
    assert len(found["pictures"]) == 2
    assert all(200 < width <= 360 for width in found["pictures"])
    chromium(tmp_path, f"--print-to-pdf={tmp_path}/out.pdf", (tmp_path / "out.html").as_uri())
    assert 1 < (tmp_path / "out.pdf").read_bytes().count(b"/Type /Page\n") < 10


@pytest.mark.parametrize(("log10", "text"), [(20.415, "2.6e20"), (3009.9999, "1.0e3010")])
def test_a_huge_count_has_one_digit_before_its_point(log10, text):
    assert size(log10) == text
