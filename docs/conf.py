"""Sphinx's settings. The project's root is the source, so that links work as they do in git."""

import re
import subprocess
import sys
from pathlib import Path

from absel_verify.version import __version__

project, release = "absel-verify", __version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "reports/*.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
myst_heading_anchors = 4
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = html_show_sphinx = html_copy_source = False

_COMMANDS = Path(__file__).parent.parent / "build" / "commands.md"


def _add_contents(_app, name, source):
    """The site's menu follows the README's tables of the manual."""
    if name == root_doc:
        tables = re.findall(r"^\| (\w+) \| About \|\n((?:\|.*\n)+)", source[0], re.MULTILINE)
        menus = {caption: re.findall(r"\]\((\S+)\.md\)", rows) for caption, rows in tables}
        for caption, entries in (menus | {"Measurements": ["reports/*"]}).items():
            options = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}"]
            source[0] += "\n".join(["\n", *options, *entries, "```"])


def setup(app):
    from pygments.lexers import TextLexer

    app.connect("source-read", _add_contents)
    app.add_lexer("csv", TextLexer)
    _COMMANDS.parent.mkdir(exist_ok=True)
    script = _COMMANDS.with_suffix(".py")
    script.write_text("from absel_verify.cli import application\napp = application()\n")
    arguments = [script, "utils", "docs", "--name", project, "--output", _COMMANDS]
    subprocess.run([sys.executable, "-m", "typer", *arguments], check=True)
