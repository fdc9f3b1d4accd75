"""The manual's pages, and the examples in them.

The tests run every block that is marked `sh`. A block that cannot run here, such as one that needs a log or a
server of the reader's own, is marked `bash`. Only the names of its commands and options are checked.
"""

import re

from tests.support.project import ROOT

_PATHS = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    ROOT / "benchmarks/README.md",
    *ROOT.glob("examples/*/README.md"),
]
# The text of each page, by its path from the root of the repository.
PAGES = {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in _PATHS}


def blocks(page, language):
    """Return the text of each of the page's code blocks in that language."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", PAGES[page])


def every_block(language):
    """Return the code blocks of all pages in that language, each under a name such as `README.md:1`."""
    named_blocks = {}
    for page in PAGES:
        for number, text in enumerate(blocks(page, language), 1):
            named_blocks[f"{page}:{number}"] = text
    return named_blocks
