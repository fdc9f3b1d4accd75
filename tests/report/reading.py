"""Reads a report back, and makes text that could break one."""

import shlex
from html.parser import HTMLParser

from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ci_lib.report.pages import write_report
from ci_lib.results.benchmarks import Baseline

# Each of these means something to HTML, Markdown, Jinja or a terminal.
PIECES = [*"<>&\"'`\\\n\r\0\x1b\u202e |#*[]x", "```", "<b>", "\\u", "{{ 1 }}", "[a](b)", "javascript:", "\n# "]
AWKWARD = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: "".join(["x", *pieces]))


class Page(HTMLParser):
    """A parsed page of HTML."""

    def __init__(self, source):
        super().__init__()
        self.source = source
        # Each tag with the names of its attributes: all that is left of a page without its text.
        self.shape = []
        self.attributes = []
        # The runs of text between tags.
        self.pieces = []
        self.feed(source)
        words = "".join(self.pieces).split()
        self.text = " ".join(words)

    def handle_starttag(self, tag, attributes):
        attribute_names = [name for name, _value in attributes]
        self.shape.append((tag, attribute_names))
        self.attributes += attributes

    def handle_data(self, data):
        self.pieces.append(data)

    def values(self, name):
        """Return the value of every attribute of that name."""
        return [value for key, value in self.attributes if key == name]

    @property
    def commands(self):
        """The page's commands, each split as a shell would split it."""
        return [shlex.split(piece) for piece in self.pieces if piece.startswith(("ci-lib replay", "ci-lib run"))]


def read(folder, name="index.html"):
    """Parse a file of the report. Markdown is turned into HTML first."""
    source = (folder / "report" / name).read_text(encoding="utf-8")
    if name.endswith(".md"):
        source = MarkdownIt().render(source)
    return Page(source)


def written(folder, run, baseline=None):
    """Write a run's report, and return its first page."""
    write_report(run, baseline or Baseline(), folder)
    return read(folder)


def sizes(folder):
    """Return the size in bytes of each file of the report, by its name."""
    return {path.name: path.stat().st_size for path in (folder / "report").iterdir()}
